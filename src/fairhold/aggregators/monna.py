"""MoNNA's nearest-neighbour averaging (Farhadkhani et al. 2023)."""

from fairhold.aggregators.core.geometry import lowest
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule, whole
from fairhold.errors import InputError


@rule("monna")
def monna(updates: Matrix, f: int, *, own: int = 0) -> Blend:
    """The mean of the n − f updates nearest to the one in row `own`, itself included.

    Needs n > 2f, and that client must be honest: in the paper, each peer runs this for itself.
    """
    own = whole("own", own, 0, len(updates.values) - 1)
    if updates.screened and own not in updates.rows:
        raise InputError(f"monna trusts the update in row {own}, which is not finite.")
    return updates.mean(lowest(updates.distances(updates.row(own)), len(updates) - f))
