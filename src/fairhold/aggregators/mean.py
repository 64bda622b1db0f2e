"""The plain mean, as in FedAvg (McMahan et al. 2017)."""

from numpy.typing import ArrayLike

from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule


@rule("mean", least_clients=lambda f: 1)
def mean(updates: Matrix, *, weights: ArrayLike | None = None) -> Blend:
    """Σ pᵢxᵢ, with p the normalised weights. One Byzantine client can move it anywhere."""
    return updates.mean(weights=weights)
