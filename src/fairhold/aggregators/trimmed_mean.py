"""The coordinate-wise trimmed mean (Yin, Chen, Ramchandran and Bartlett 2018)."""

from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule


@rule("trimmed-mean")
def trimmed_mean(updates: Matrix, f: int) -> Blend:
    """In each coordinate, the mean without the f lowest and the f highest values. Needs n > 2f."""
    return updates.middle_mean(f)
