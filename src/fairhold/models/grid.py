"""The additive model's cut points. They follow from the schema alone, so they rest on no row.

A saved model holds a weight for each bin and no cut points: changing them changes its format.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairhold.arrays import Floats, sigmoid
from fairhold.schema.definition import CLIP, Quantity

EVEN_BINS, EVEN_BUDGET = 32, 1024
"""The most bins about the centre, for one quantity and for all together."""
AMOUNT_BINS, AMOUNT_BUDGET = 400, 800
"""The same for the further bins of amounts, which are spaced by ratios."""
ZERO_STEP = 0.1
"""The length of the steps to and from exactly 0, which often means "none" or "unknown"."""


@dataclass(frozen=True)
class Grid:
    """A quantity's bins, in standardised units. Bin k holds cuts[k - 1] < x <= cuts[k]."""

    cuts: NDArray[np.float32]
    steps: Floats
    """How far apart the bins on either side of each cut are, as a share of the expected rows."""

    def __len__(self) -> int:
        return len(self.cuts) + 1


def grids(quantities: Sequence[Quantity]) -> list[Grid]:
    """Each quantity's grid. The more quantities there are, the fewer bins each has."""
    even = int(np.clip(EVEN_BUDGET // max(len(quantities), 1), 2, EVEN_BINS))
    zeros = [-each.centre / each.scale for each in quantities]
    by_ratio = min(AMOUNT_BUDGET // max(sum(map(_is_amount, zeros)), 1), AMOUNT_BINS)
    return [_grid(zero, even, by_ratio if _is_amount(zero) else 0) for zero in zeros]


def bin_edges(grid: Grid) -> Floats:
    """The cuts, with ends that give the two outer bins a width of one deviation."""
    return np.concatenate([grid.cuts[:1] - 1, grid.cuts, grid.cuts[-1:] + 1], dtype=float)


def _is_amount(zero: float) -> bool:
    """Whether the deviation exceeds the mean, as in sums of money, and the mean is not just 0."""
    return 0.02 < abs(zero) < 1


def _grid(zero: float, even: int, by_ratio: int) -> Grid:
    """Quantiles of a logistic law about the centre, and of a log-logistic law that starts at 0."""
    side = -np.sign(zero)
    cuts = np.concatenate([np.log(_odds(even)), zero + side * _odds(by_ratio) / 2])
    cuts = cuts[np.abs(cuts) < CLIP].astype(np.float32)
    at_zero = np.empty(0, np.float32)
    if even >= 8 and abs(zero) < CLIP:
        at_zero = np.array([zero - 1e-5, zero + 1e-5], np.float32)
        cuts = np.concatenate([cuts[np.abs(cuts - zero) > 1e-5], at_zero])
    cuts = np.unique(cuts)
    edges = bin_edges(Grid(cuts, np.empty(0)))
    middles = (edges[:-1] + edges[1:]) / 2
    steps = np.diff(sigmoid(middles)) + ZERO_STEP * np.isin(cuts, at_zero)
    if by_ratio:
        odds = 2 * np.maximum(side * (middles - zero), 0)
        steps += np.abs(np.diff(odds / (1 + odds)))
    return Grid(cuts, steps)


def _odds(bins: int) -> Floats:
    """p / (1 - p) at the quantiles that make so many bins."""
    below = np.arange(1.0, bins)
    return np.asarray(below / (bins - below))
