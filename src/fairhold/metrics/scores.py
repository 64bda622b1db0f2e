"""AUC and calibration, from the weight of each label at or above each threshold of a grid."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats
from fairhold.result import ScoreQuality

TENTHS = 10
LEAST_TO_SHOW = 20
"""A rate on fewer rows says little, and comes close to naming them."""


@dataclass(frozen=True)
class Thresholds:
    """Ascending thresholds, which cut the scores into one bin more than there are of them."""

    thresholds: Floats
    chances: Floats | None = None
    """The chance of a positive label that the middle of each bin states, if scores state one."""


def score_quality(
    weight: Floats, above: Floats, rows: float, grid: Thresholds
) -> ScoreQuality | None:
    """The quality of the scores of so many rows. `above` is thresholds × labels."""
    if not len(above) or not weight.all():
        return None
    survival = np.vstack([weight, above, np.zeros(2)])
    negative, positive = -np.diff(survival, axis=0).T
    tied = float(negative @ positive / weight.prod())
    auc = float(negative @ survival[1:, 1] / weight.prod()) + tied / 2
    if grid.chances is None:
        return ScoreQuality(auc, tied / 2, None, [])
    tenth = np.minimum((grid.chances * TENTHS).astype(int), TENTHS - 1)
    held, stated, found = (
        np.bincount(tenth, each)
        for each in (negative + positive, (negative + positive) * grid.chances, positive)
    )
    shown = held / weight.sum() * rows >= LEAST_TO_SHOW
    points = np.round([stated[shown] / held[shown], found[shown] / held[shown]], 3)
    error = float(np.abs(stated - found).sum() / weight.sum())
    return ScoreQuality(auc, tied / 2, error, [(x, y) for x, y in points.T.tolist()])
