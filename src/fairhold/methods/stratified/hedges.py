"""Further constraints, so that the model stays near the target if f clients forged their mix.

The target still holds on the counts as they are believed. So a false alarm costs only accuracy.
"""

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.methods.stratified.constraints import Contrasts
from fairhold.methods.stratified.doubts import Doubt, group_doubts, rarer_label
from fairhold.metrics.strata import Strata

SEPARATION = 0.5
"""A usual model's true-positive less its false-positive rate: the gap per unit of label rate."""
ALONG = 1.3
"""More is allowed where the hedge runs with the reported gap, since there it moves that gap."""
FREE = 0.015
"""The shift that is hedged in full, since closing so little more of a gap costs almost nothing."""
CLEAR_LEAN = 0.1
"""The difference of label rates that shows which group a model will favour."""


def hedge(cells: Floats, strata: Strata, tolerate: int, target: float) -> Contrasts | None:
    """Each group's gap on the mix of a rest, and how far past the target it may be.

    One rest has the widest difference of label rates, and one has least of the rarer label.
    """
    doubts = group_doubts(cells, strata, tolerate)
    doubts += group_doubts(cells, strata, tolerate, rarer_label(cells, tolerate)[1].rest)
    if not doubts:
        return None
    rows = np.array([each.sides * (each.rest @ cells) for each in doubts])
    shares = ratio(rows, rows.sum(axis=2, keepdims=True))
    return Contrasts(
        shares[:, 0] - shares[:, 1],
        rows.sum(axis=2).min(axis=1),
        np.ones(len(doubts), bool),
        np.array([_slack(each, target) for each in doubts]),
    )


def _slack(doubt: Doubt, target: float) -> float:
    """The reported gap ends at one end of the target, and the rest's within reach of it."""
    reach = SEPARATION * doubt.plausible
    ends = reach - 2 * target, ALONG * reach - FREE
    return max(float(np.interp(doubt.pooled, (-CLEAR_LEAN, CLEAR_LEAN), ends)), 0)
