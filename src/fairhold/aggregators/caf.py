"""CAF, the covariance-bound agnostic filter (Allouah, Guerraoui and Stephan 2025)."""

import numpy as np

from fairhold.aggregators.core.geometry import principal_axis
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule
from fairhold.arrays import Floats, kernel


@rule("caf")
def caf(updates: Matrix, f: int) -> Blend:
    """Start with weights cᵢ = 1. While Σcᵢ > n − 2f, set cᵢ ← cᵢ(1 − τᵢ / max τ), where τᵢ is the
    squared offset of xᵢ from the weighted mean along the top eigenvector of the covariance.
    Return the weighted mean at which the top eigenvalue was least.

    Needs n > 2f. The eigenvector is exact, where ByzFL takes one power step from a random start,
    and max τ is over the updates that still have weight.
    """
    return updates.combine(_filter(updates.square_distances(), f))


@kernel
def _filter(squares: Floats, f: int) -> Floats:
    n = len(squares)
    weights = np.ones(n)
    least, best = np.inf, weights / n
    while weights.sum() > n - 2 * f:
        left, shares = np.nonzero(weights)[0], weights / weights.sum()
        variance, offsets = principal_axis(squares, shares, left)
        if variance < least:
            least, best = variance, shares
        if variance <= 0:
            break
        largest = offsets.max()
        for i in range(len(left)):
            # Copies of the worst update go with it, whatever the rounding.
            weights[left[i]] *= 1 - offsets[i] / largest if offsets[i] < largest * 0.999999 else 0
    return best
