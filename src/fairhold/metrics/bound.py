"""The most that a gap can be on the honest clients' rows, whichever f clients lie.

The honest clients are one of the sets of at least n - f clients, and their counts are true. So
the largest gap over those sets is an upper bound. The sets are listed while they are few. Past
that, each group's rate is pushed to its own extreme, which can only raise the bound.

Where the counts are noisy, each group's are widened so that the bound fails with a chance of RISK.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations
from math import comb

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.metrics.gaps import present

MOST_SETS = 20_000
RISK = 0.001


@dataclass(frozen=True)
class Claims:
    """Each cell's rows, and the fewest and most of them that can be predicted positive."""

    rows: Floats
    fewest: Floats
    most: Floats
    noise: float = 0.0
    """The deviation of the Gaussian noise on each count, which was then rounded and clamped."""

    @classmethod
    def of(cls, rows: Floats, positives: Floats, answered: Bools, noise: float = 0.0) -> "Claims":
        """A client that did not answer may have any predictions on its enrolled rows."""
        known = answered[:, None]
        return cls(rows, np.where(known, positives, 0), np.where(known, positives, rows), noise)

    def doubt(self, cells: Floats, groups: int) -> Floats:
        """The most that noise moves a sum over so many cells, for all of `groups` at once.

        Clamping shifts a count's mean by at most E max of two noises, σ/√π, and rounding by a
        half. What is left is a Lipschitz function of Gaussians, so it has their tails. The honest
        clients are one fixed set, so the number of sets does not enter.
        """
        tail = np.sqrt(2 * cells * np.log(4 * groups / RISK))
        return np.asarray(self.noise * (cells / np.sqrt(np.pi) + tail) + cells / 2)


@dataclass(frozen=True)
class Case:
    """Two groups' cells (clients × strata, 1 where counted), and how far apart their rates are."""

    gap: float
    higher: Floats
    lower: Floats


def bound(claims: Claims, comparisons: Sequence[Floats], tolerate: int) -> float:
    """The bound that needs no assumption beyond f. An undefined rate gives 1."""
    return _largest(claims, comparisons, tolerate, _listed_sets(len(claims.rows), tolerate))


def conditional_bound(
    claims: Claims, comparisons: Sequence[Floats], tolerate: int, conflicts: Floats
) -> float | None:
    """The bound over the sets with no conflict inside them, or `None` if there is no such set."""
    sets = _listed_sets(len(claims.rows), tolerate)
    if sets is not None:
        sets = conflict_free(sets, conflicts)
        return _largest(claims, comparisons, tolerate, sets) if len(sets) else None
    kept = possible_members(conflicts, tolerate)
    if (left := tolerate - int((~kept).sum())) < 0:
        return None
    rows, fewest, most = claims.rows[kept], claims.fewest[kept], claims.most[kept]
    return bound(replace(claims, rows=rows, fewest=fewest, most=most), comparisons, left)


def worst_cases(claims: Claims, comparisons: Sequence[Floats], tolerate: int) -> list[Case] | None:
    """For each group, the case that puts it furthest above another; `None` if one is undefined."""
    return _cases(claims, comparisons, tolerate, _listed_sets(len(claims.rows), tolerate))


def possible_members(conflicts: Floats, tolerate: int) -> Bools:
    """The clients that may belong to a conflict-free set of n - f. Leaving one out takes proof."""
    sets = _listed_sets(len(conflicts), tolerate)
    if sets is not None:
        return np.asarray(conflict_free(sets, conflicts).any(axis=0))
    kept = np.asarray(np.diag(conflicts) == 0)
    # A member's rivals are all outside the set, as are those already ruled out: f at most.
    while (left := tolerate - (~kept).sum()) >= 0:
        ruled_out = kept & (conflicts @ kept > left)
        if not ruled_out.any():
            return kept
        kept &= ~ruled_out
    return np.zeros_like(kept)


def conflict_free(sets: Floats, conflicts: Floats) -> Floats:
    """The sets in which no two clients conflict, and none contradicts itself."""
    result: Floats = sets[np.einsum("si,si->s", sets @ conflicts, sets) == 0]
    return result


@lru_cache(maxsize=4)
def _listed_sets(clients: int, tolerate: int) -> Floats | None:
    """Every set of at least n - f clients as a row of 0s and 1s, if they are few enough."""
    if tolerate > 8 or sum(comb(clients, size) for size in range(tolerate + 1)) > MOST_SETS:
        return None
    left_out = [each for size in range(tolerate + 1) for each in combinations(range(clients), size)]
    sets = np.ones((len(left_out), clients))
    for row, each in enumerate(left_out):
        sets[row, list(each)] = 0
    return sets


def _largest(
    claims: Claims, comparisons: Sequence[Floats], tolerate: int, sets: Floats | None
) -> float:
    cases = _cases(claims, comparisons, tolerate, sets)
    return 1.0 if cases is None else max(case.gap for case in cases)


def _cases(
    claims: Claims, comparisons: Sequence[Floats], tolerate: int, sets: Floats | None
) -> list[Case] | None:
    cases = []
    for comparison in comparisons:
        # A noisy count of 0 does not show that a group is absent.
        members = comparison if claims.noise else present(claims.rows.sum(axis=0), comparison)
        rows, fewest, most = (x @ members.T for x in (claims.rows, claims.fewest, claims.most))
        holders = (rows > 0).sum(axis=0) - tolerate if sets is None else sets @ rows
        if len(members) < 2 or holders.min() <= 0:
            return None
        if sets is None:
            highest, high_sets = highest_rates(most, rows, tolerate)
            negated, low_sets = highest_rates(-fewest, rows, tolerate)
            high, low = highest[None], -negated[None]
        else:
            high, low = sets @ most / holders, sets @ fewest / holders
        if claims.noise:
            doubt = claims.doubt(len(rows) * members.sum(axis=1), sum(map(len, comparisons)))
            if sets is None:
                holders = np.sort(rows, axis=0)[: len(rows) - tolerate].sum(axis=0)
            if (holders <= doubt).any():
                return None
            high = np.minimum((high * holders + doubt) / (holders - doubt), 1)
            low = np.maximum((low * holders - doubt) / (holders + doubt), 0)
        lowest, second = np.argsort(low, axis=1)[:, :2].T
        for group, member in enumerate(members):
            other = np.where(lowest == group, second, lowest)
            gaps = high[:, group] - low[np.arange(len(low)), other]
            at = int(gaps.argmax())
            above, below = (
                (high_sets[group], low_sets[other[at]]) if sets is None else (sets[at], sets[at])
            )
            cells = np.outer(above, member), np.outer(below, members[other[at]])
            cases.append(Case(float(gaps[at]), *cells))
    return cases


def highest_rates(counts: Floats, rows: Floats, tolerate: int) -> tuple[Floats, Floats]:
    """Each group's highest Σcounts / Σrows without up to f clients, by Dinkelbach's iteration."""
    counts, rows = counts.T, rows.T
    kept = np.ones_like(rows)
    rate = ratio(counts.sum(axis=1), rows.sum(axis=1))
    while True:
        surplus = counts - rate[:, None] * rows
        # A client whose rows swamp the rest has a surplus that rounds to zero or above.
        surplus -= 1e-15 * rows
        worst = np.argsort(surplus, axis=1)[:, :tolerate]
        trial = np.ones_like(rows)
        np.put_along_axis(trial, worst, np.take_along_axis(surplus, worst, axis=1) >= 0, axis=1)
        reached = ratio((trial * counts).sum(axis=1), (trial * rows).sum(axis=1))
        better = reached > rate
        if not better.any():
            return rate, kept
        rate, kept[better] = np.where(better, reached, rate), trial[better]
