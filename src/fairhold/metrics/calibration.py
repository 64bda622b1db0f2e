"""Calibration of scores, from their histograms."""

import numpy as np

from fairhold.arrays import Floats, Ints, sigmoid

Calibration = tuple[float, float, float]
"""The logit's slope below 0 and above it, and an intercept. Fairness bends the scores near the
threshold, which one slope cannot follow."""
UNCHANGED: Calibration = (1.0, 1.0, 0.0)


def calibrated(logits: Floats, calibration: Calibration) -> Floats:
    """The probabilities that go with these logits."""
    below, above, intercept = calibration
    return sigmoid(np.where(logits < 0, below, above) * logits + intercept)


def calibrate(survival: Floats, mix: Floats, labels: Ints, grid: Floats) -> Calibration:
    """Platt's (1999) scaling with a slope on each side of 0, by Newton's method.

    `survival` is the share of each stratum's logits that reach each threshold of the grid, and
    `mix` each stratum's rows. A unit prior draws the result towards no change.
    """
    held = -np.diff(np.pad(survival, ((0, 0), (1, 1)), constant_values=((0, 0), (1, 0)))).clip(
        max=0
    )
    rows, positives = mix @ held, mix * labels @ held
    middles = np.concatenate([grid[:1], (grid[1:] + grid[:-1]) / 2, grid[-1:]])
    features = np.stack([middles.clip(max=0), middles.clip(0), np.ones_like(middles)])
    fit = np.zeros(3)
    for _ in range(len(grid)):
        chances = sigmoid(fit @ features)
        hessian = features * rows * chances * (1 - chances) @ features.T + np.eye(3)
        step = np.linalg.solve(hessian, features @ (positives - rows * chances) - fit + UNCHANGED)
        fit += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    return max(float(fit[0]), 0.0), max(float(fit[1]), 0.0), float(fit[2])
