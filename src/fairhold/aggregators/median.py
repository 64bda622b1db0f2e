"""The coordinate-wise median (Yin, Chen, Ramchandran and Bartlett 2018)."""

from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule


@rule("median")
def median(updates: Matrix) -> Blend:
    """In each coordinate, the middle value, or the mean of the middle two. Needs n > 2f."""
    return updates.middle_mean((len(updates) - 1) // 2)
