"""Bulyan (El Mhamdi, Guerraoui and Rouault 2018)."""

import numpy as np

from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule
from fairhold.aggregators.krum import krum_scores


@rule("bulyan", least_clients=lambda f: 4 * f + 3)
def bulyan(updates: Matrix, f: int, *, rescore: bool = True) -> Blend:
    """Take Krum's choice out of the pool n − 2f times. Then, in each coordinate, average the
    n − 4f chosen values that are nearest to their median.

    Needs n ≥ 4f + 3. Without `rescore`, all are chosen on their first scores, as in Flower.
    A small pool still counts one neighbour, so its closest pair ties: the lower first score wins.
    """
    n, squares = len(updates), updates.square_distances()
    pool = krum_scores(squares, f).argsort(kind="stable")
    chosen = pool[: n - 2 * f].copy()
    for turn in range(len(chosen) if rescore else 0):
        best = krum_scores(squares[pool][:, pool], f).argmin()
        chosen[turn], pool = pool[best], np.delete(pool, best)
    return updates.mean_near_median(n - 4 * f, among=chosen)
