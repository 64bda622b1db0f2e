"""Krum (Blanchard, El Mhamdi, Guerraoui and Stainer 2017)."""

import numpy as np

from fairhold.aggregators.core.geometry import lowest
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule
from fairhold.arrays import Floats


def krum_scores(squares: Floats, f: int) -> Floats:
    """Each update's summed squared distances to its max(1, n − f − 2) nearest others."""
    neighbours = max(1, len(squares) - f - 2)
    scores: Floats = np.sort(squares)[:, 1 : neighbours + 1].sum(axis=1)
    return scores


@rule("krum", least_clients=lambda f: 2 * f + 2)
def krum(updates: Matrix, f: int) -> Blend:
    """The update with the lowest sum of squared distances to its n − f − 2 nearest others.

    The paper's guarantee needs n ≥ 2f + 3. We accept 2f + 2, so that four clients can tolerate
    one. Ties go to the lowest index.
    """
    return updates.mean(lowest(krum_scores(updates.square_distances(), f), 1))
