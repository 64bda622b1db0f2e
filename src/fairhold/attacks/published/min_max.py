"""Min-Max and Min-Sum (Shejwalkar and Houmansadr 2021), with γ in closed form."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.tools.vectors import SpreadAttack, Vectors, deviation, unit


def min_max_reach(centred: Floats, towards: Floats) -> float:
    """The largest γ at which −γ·towards is within the honest diameter of every honest vector."""
    gram = centred @ centred.T
    squares, along = gram.diagonal(), centred @ towards
    diameter = (squares[:, None] + squares - 2 * gram).max()
    return float((np.sqrt(np.maximum(along**2 + diameter - squares, 0)) - along).min())


@dataclass(frozen=True)
class MinMax(SpreadAttack):
    """Pull against the honest mean, no farther from any client than two honest ones lie apart."""

    direction: Literal["mean", "sign", "deviation"] = "mean"

    def reach(self, centred: Floats, towards: Floats) -> float:
        """How far to go from the mean, given the honest vectors less it and a unit direction."""
        return min_max_reach(centred, towards)

    def craft(self, vectors: Vectors) -> Floats:
        honest = vectors.honest
        mean: Floats = honest.mean(axis=0)
        vector = deviation(honest) if self.direction == "deviation" else mean
        towards = unit(np.sign(vector) if self.direction == "sign" else vector)
        return mean - self.reach(honest - mean, towards) * towards


@dataclass(frozen=True)
class MinSum(MinMax):
    """Pull against the honest mean, no farther from the clients in sum than an honest one lies."""

    def reach(self, centred: Floats, towards: Floats) -> float:
        """The sum of squared distances is a constant plus a multiple of that from the mean."""
        return float(np.linalg.norm(centred, axis=1).max())
