"""NNM, nearest-neighbour mixing (Allouah et al. 2023), a pre-aggregator."""

import numpy as np

from fairhold.aggregators.core.geometry import lowest
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule


@rule("nnm", mixes=True)
def nnm(updates: Matrix, f: int) -> Blend:
    """Replace each update by the mean of its n − f nearest, itself included. Needs n > 2f."""
    n = len(updates)
    mixing = np.zeros((n, n))
    mixing[np.arange(n)[:, None], lowest(updates.square_distances(), n - f)] = 1 / (n - f)
    return updates.combine(mixing)
