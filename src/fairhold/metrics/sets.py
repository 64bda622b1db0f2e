"""The sets of clients that could be the honest ones, and extremes over those sets."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from math import comb

import numpy as np

from fairhold.arrays import Bools, Floats, ratio

MOST_LISTED = 20_000


@dataclass(frozen=True)
class Sets:
    """Every set that leaves out at most `tolerate` clients, and none that is trusted."""

    tolerate: int
    trusted: Bools

    @cached_property
    def listed(self) -> Floats | None:
        """Each set as a row of 0s and 1s, if they are few enough."""
        return _list(self.tolerate, tuple(self.trusted.tolist()))

    def least(self, values: Floats) -> Floats:
        """Each column's lowest sum over a set. Clients are along the first axis."""
        doubted = np.sort(values[~self.trusted], axis=0)
        spared = max(len(doubted) - self.tolerate, 0)
        sure = doubted[:spared].sum(axis=0) + np.minimum(doubted[spared:], 0).sum(axis=0)
        return np.asarray(values[self.trusted].sum(axis=0) + sure)

    def highest(self, counts: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """Each column's highest Σcounts / Σrows over a set, and that set (Dinkelbach 1967)."""
        counts, rows = counts.T, np.broadcast_to(rows, counts.shape).T
        kept = np.ones(rows.shape)
        rate = ratio(counts.sum(axis=1), rows.sum(axis=1))
        while self.tolerate:
            # A client whose rows swamp the rest has a surplus that rounds to zero or above.
            surplus = counts - (rate + 1e-15 * (1 + np.abs(rate)))[:, None] * rows
            surplus[:, self.trusted] = np.inf
            worst = np.argsort(surplus, axis=1)[:, : self.tolerate]
            trial = np.ones(rows.shape)
            np.put_along_axis(trial, worst, np.take_along_axis(surplus, worst, axis=1) >= 0, axis=1)
            reached = ratio((trial * counts).sum(axis=1), (trial * rows).sum(axis=1), -np.inf)
            if not (better := reached > rate).any():
                break
            rate, kept[better] = np.where(better, reached, rate), trial[better]
        return rate, kept


@lru_cache(maxsize=8)
def _list(tolerate: int, trusted: tuple[bool, ...]) -> Floats | None:
    doubted = [client for client, known in enumerate(trusted) if not known]
    sizes = range(min(tolerate, len(doubted)) + 1)
    if len(sizes) > 15 or sum(comb(len(doubted), size) for size in sizes) > MOST_LISTED:
        return None
    left_out = [each for size in sizes for each in combinations(doubted, size)]
    if len(left_out) > 1 and len(left_out) * len(trusted) > 32 * MOST_LISTED:
        return None
    sets = np.ones((len(left_out), len(trusted)))
    for row, each in enumerate(left_out):
        sets[row, list(each)] = 0
    return sets
