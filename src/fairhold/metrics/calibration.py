"""Calibration of scores, from their histograms."""

import numpy as np

from fairhold.arrays import Floats, Ints, sigmoid


def calibrate(survival: Floats, mix: Floats, labels: Ints, grid: Floats) -> tuple[float, float]:
    """Platt's (1999) slope and intercept for the logit, by Newton's method.

    `survival` is the share of each stratum's logits that reach each threshold of the grid, and
    `mix` each stratum's rows. A unit prior draws the result towards no change.
    """
    held = -np.diff(np.pad(survival, ((0, 0), (1, 1)), constant_values=((0, 0), (1, 0)))).clip(
        max=0
    )
    rows, positives = mix @ held, mix * labels @ held
    middles = np.concatenate([grid[:1], (grid[1:] + grid[:-1]) / 2, grid[-1:]])
    features, fit = np.stack([middles, np.ones_like(middles)]), np.zeros(2)
    for _ in range(len(grid)):
        chances = sigmoid(fit @ features)
        hessian = features * rows * chances * (1 - chances) @ features.T + np.eye(2)
        step = np.linalg.solve(hessian, features @ (positives - rows * chances) - fit + (1, 0))
        fit += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    return max(float(fit[0]), 0.0), float(fit[1])
