"""Further constraints, so that the model stays near the target if f clients forged their mix.

The target still holds on the counts as they are believed. So a false alarm costs only accuracy.
"""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.methods.stratified.constraints import Contrasts
from fairhold.methods.stratified.doubts import group_doubts, rarer_label
from fairhold.objectives.strata import Strata

REACH = 0.5
"""The gap allowed for each unit of plausible shift: about a usual model's separation."""
SHARP = 0.58
"""Past this separation an honest shift moves the gap further, and a false alarm costs more."""
ALONG = 1.3
"""More is allowed where the hedge runs with the reported gap, since there it moves that gap."""
FREE = 0.015
"""The shift that is hedged in full, since closing so little more of a gap costs almost nothing."""
CLEAR_LEAN = 0.1
"""The difference of label rates that shows which group a model will favour."""


@dataclass(frozen=True)
class Hedges:
    """Each group's gap on the mix of a rest.

    One rest has the widest difference of label rates, and one has least of the rarer label.
    """

    rows: Floats
    """Hedges × sides × strata: the rest's rows."""
    plausible: Floats
    lean: Floats
    """The reported difference of label rates."""

    @classmethod
    def of(cls, cells: Floats, strata: Strata, tolerate: int) -> "Hedges | None":
        """None if no two groups surely exist."""
        doubts = group_doubts(cells, strata, tolerate)
        doubts += group_doubts(cells, strata, tolerate, rarer_label(cells, tolerate)[1].rest)
        if not doubts:
            return None
        return cls(
            np.array([each.sides * (each.rest @ cells) for each in doubts]),
            np.array([each.plausible for each in doubts]),
            np.array([each.pooled for each in doubts]),
        )

    def contrasts(self, separation: float, target: float) -> Contrasts:
        """The reported gap ends at one end of the target, and the rest's within reach of it."""
        reach = REACH * max(1, separation / SHARP) ** 3 * self.plausible
        along = np.interp(self.lean, (-CLEAR_LEAN, CLEAR_LEAN), (0, 1))
        slack = (1 - along) * (reach - 2 * target) + along * (ALONG * reach - FREE)
        sizes = self.rows.sum(axis=2)
        shares = ratio(self.rows, sizes[..., None])
        confirmed = np.ones(len(slack), bool)
        return Contrasts(shares[:, 0] - shares[:, 1], sizes.min(axis=1), confirmed, slack.clip(0))
