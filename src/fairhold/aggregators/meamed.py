"""MeaMed, the mean around the median (Xie, Koyejo and Gupta 2018)."""

from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule


@rule("meamed")
def meamed(updates: Matrix, f: int) -> Blend:
    """In each coordinate, the mean of the n − f values nearest to the median.

    Needs n > 2f. Of two values that are equally near, the lower is kept.
    """
    return updates.mean_near_median(len(updates) - f)
