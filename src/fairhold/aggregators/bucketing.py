"""Bucketing (Karimireddy, He and Jaggi 2022), a pre-aggregator."""

import numpy as np

from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule, whole
from fairhold.arrays import generator

SIZE = 2


@rule("bucketing", least_clients=lambda f: 1, mixes=True)
def bucketing(updates: Matrix, *, size: int = SIZE, seed: int | None = 0) -> Blend:
    """Shuffle the updates, cut them into ⌈n / size⌉ runs, and return the mean of each run.

    The rule that follows keeps the same f, so its precondition must hold for the number of runs.
    Give a new `seed` each round. None leaves the order as it is.
    """
    n, size = len(updates), whole("size", size, 1)
    order = np.arange(n)
    if seed is not None:
        generator(whole("seed", seed, 0), "bucketing").shuffle(order)
    members = np.zeros((-(-n // size), n))
    members[np.arange(n) // size, order] = 1
    return updates.combine(members / members.sum(axis=1, keepdims=True))
