"""The objective for K > 2 classes: cross-entropy on K logits, and the answer with the highest.

Logits are classes × rows.
"""

import numpy as np

from fairhold.arrays import Array, Bools, Floats, inlined

REACH = 2**0.5


def probabilities(logits: Floats) -> Floats:
    """Each class's softmax."""
    powers = np.exp(logits - logits.max(axis=0))
    return np.asarray(powers / powers.sum(axis=0))


def losses(logits: Floats, labels: Floats) -> Floats:
    """Each row's cross-entropy."""
    own = logits[labels.astype(int), np.arange(len(labels))]
    return np.asarray(np.logaddexp.reduce(logits) - own)


def residuals(logits: Floats, labels: Floats) -> Floats:
    """Each row's derivative of its loss in each logit."""
    return np.asarray(probabilities(logits) - np.equal.outer(np.arange(len(logits)), labels))


@inlined
def to_residuals(logits: Floats, labels: Floats, batch: Array) -> None:
    """`residuals` inside a kernel, in place. Here the logits are a batch's rows × classes."""
    for i in range(len(batch)):
        highest, total = logits[i].max(), 0.0
        for k in range(logits.shape[1]):
            logits[i, k] = np.exp(logits[i, k] - highest)
            total += logits[i, k]
        for k in range(logits.shape[1]):
            logits[i, k] /= total
        logits[i, int(labels[batch[i]])] -= 1


def predict(logits: Floats) -> Array:
    """Each row's class. A tie goes to the first."""
    return np.asarray(logits.argmax(axis=0))


def decide(logits: Floats) -> Bools:
    """For each class, the rows that get it."""
    return np.equal.outer(np.arange(len(logits)), predict(logits))


def smooth_decision(logits: Floats, temperature: float) -> tuple[Floats, Floats]:
    """softmax(z / temperature), and each class's derivative of it in each logit."""
    smoothed = probabilities(logits / temperature)
    same = np.eye(len(logits), dtype=smoothed.dtype)[..., None]
    return smoothed, smoothed[:, None] * (same - smoothed) / temperature
