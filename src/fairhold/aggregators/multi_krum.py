"""Multi-Krum (Blanchard, El Mhamdi, Guerraoui and Stainer 2017)."""

from numpy.typing import ArrayLike

from fairhold.aggregators.core.geometry import lowest
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule, whole
from fairhold.aggregators.krum import krum, krum_scores


@rule("multi-krum", least_clients=krum.least_clients)
def multi_krum(
    updates: Matrix, f: int, *, keep: int | None = None, weights: ArrayLike | None = None
) -> Blend:
    """The mean of the `keep` updates with the lowest Krum scores, n − f by default.

    The scores are computed once. The precondition is Krum's. The paper's mean has no weights.
    """
    keep = len(updates) - f if keep is None else whole("keep", keep, 1, len(updates.values))
    return updates.mean(lowest(krum_scores(updates.square_distances(), f), keep), weights)
