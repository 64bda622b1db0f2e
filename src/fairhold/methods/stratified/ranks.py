"""Order statistics that f clients cannot push above an honest client's value."""

import numpy as np

from fairhold.arrays import Bools, Floats


def corroborated(values: Floats, among: Bools, tolerate: int) -> Floats:
    """The (f + 1)-th largest over the first axis, among the chosen. With none it is 0.

    Where 2f or fewer are chosen, it is their median instead. Values must not be negative.
    """
    among = np.broadcast_to(among, values.shape)
    rank = np.clip((among.sum(axis=0) - 1) // 2, 0, tolerate)
    descending = np.sort(values * among, axis=0)[::-1]
    return np.asarray(np.take_along_axis(descending, rank[None], axis=0)[0])


def typical(values: Floats, among: Bools) -> Floats:
    """The upper median over the first axis, among the chosen."""
    return corroborated(values, among, len(values))


def but_largest(values: Floats, tolerate: int) -> Bools:
    """All but the f largest along the last axis. Only values above 0 are left out."""
    return np.asarray((values <= 0) | ((-values).argsort(kind="stable").argsort() >= tolerate))
