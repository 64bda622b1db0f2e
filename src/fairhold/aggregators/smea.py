"""SMEA, smallest maximum eigenvalue averaging (Allouah et al. 2023)."""

from itertools import combinations
from math import comb

import numpy as np

from fairhold.aggregators.core.geometry import principal_axis
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule
from fairhold.errors import InputError

MOST_WORK = 50_000_000


def _check_cost(n: int, f: int) -> None:
    if f and comb(n, f) * n**2 > MOST_WORK:
        raise InputError(
            f"smea tries every way to leave out {f} of {n} clients, which is past its limit: "
            f"the number of ways times n² may be at most {MOST_WORK:,}. caf has no such limit."
        )


@rule("smea", check_cost=_check_cost)
def smea(updates: Matrix, f: int) -> Blend:
    """The mean of the n − f updates whose covariance has the least top eigenvalue.

    Needs n > 2f. Every set is tried, so C(n, f)·n² may be at most 5e7: 25 clients with f = 5,
    or 100 with f = 2. The eigenvalue is exact, where ByzFL takes one random power step.
    """
    n, squares = len(updates), updates.square_distances()
    equal = np.full(n, 1 / (n - f))
    sets = map(np.array, combinations(range(n), n - f))
    return updates.mean(min(sets, key=lambda among: principal_axis(squares, equal, among)[0]))
