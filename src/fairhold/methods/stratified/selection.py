"""`--select`: the threshold follows the parameters, so that a fixed share of people get a yes."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.methods.stratified.pool import Pool
from fairhold.methods.stratified.solver import paced


@dataclass
class Selection:
    """Newton's method for the threshold."""

    surplus: float = 0.0
    """The share of yeses, less the share that is wanted."""
    gain: float = 1.0
    """It halves at each overshoot, since scores may be denser than their smoothed form shows."""

    def observe(self, surplus: float) -> None:
        """Take in a round's surplus."""
        self.gain = paced(self.gain, turned=surplus * self.surplus < 0)
        self.surplus = surplus

    def restate(self, cells: Floats, excess: Floats, pooled: Pool) -> tuple[Floats, Floats]:
        """The constraints as they will be once the threshold has followed."""
        density = pooled.slopes[..., -1]
        along = ratio(np.tensordot(cells, density, 2), np.sum(pooled.overall * density))
        return cells - along[:, None, None] * pooled.overall, excess - along * self.surplus

    def follow(self, step: Floats, pooled: Pool) -> float:
        """The move of the threshold that goes with a step."""
        slope = np.tensordot(pooled.overall, pooled.slopes, 2)
        correction = ratio(self.gain * self.surplus, slope[-1]).clip(-1, 1)
        return float(ratio(slope @ step, slope[-1]) + correction)
