"""The objective for two classes: cross-entropy on a logit z, and a yes where z >= 0."""

import numpy as np

from fairhold.arrays import Array, Bools, Floats, inlined, sigmoid

REACH = 1.0


def losses(logits: Floats, labels: Floats) -> Floats:
    """Each row's cross-entropy."""
    softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    return np.asarray(softplus - labels * logits)


def residuals(logits: Floats, labels: Floats) -> Floats:
    """Each row's derivative of its loss in z."""
    return sigmoid(logits) - labels


@inlined
def to_residuals(logits: Floats, labels: Floats, batch: Array) -> None:
    """`residuals` inside a kernel, in place, for the rows of a batch and to within 1e-12.

    Library exp takes one value at a time, and a fifth of an epoch. This is (e^(x/1024))^1024 by
    Taylor's series, which compiles to SIMD.
    """
    for i in range(len(batch)):
        x = min(max(-logits[i], -40.0), 40.0) / 1024
        power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120))))
        for _ in range(10):
            power *= power
        logits[i] = 1 / (1 + power)
    for i in range(len(batch)):
        logits[i] -= labels[batch[i]]


def predict(logits: Floats) -> Array:
    """Each row's class: 1 for a yes."""
    return decide(logits).astype(np.int8)


def decide(logits: Floats) -> Bools:
    """The rows that get a yes."""
    return logits >= 0


def smooth_decision(logits: Floats, temperature: float) -> tuple[Floats, Floats]:
    """σ(z / temperature), which stands in for the decision where a gradient is needed, and its
    derivative in z."""
    smoothed = sigmoid(logits / temperature)
    return smoothed, smoothed * (1 - smoothed) / temperature
