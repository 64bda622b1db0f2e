"""How much of a label rate hangs on the word of f clients.

Forged rows that are blended in make nobody stand out. But leave out the f clients that move a rate
most, and the *rest* show how much clients differ here, and so how far f more could move it. If the
f are liars, the rest are honest, and the liars have no say in their own allowance.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.methods.stratified.ranks import but_largest
from fairhold.objectives.strata import Strata

BETWEEN = 9.6
WITHIN = 2.7
"""They scale a plausible shift of two rates' difference, and of one rate.

Honest Dirichlet splits pass it about one time in ten.
"""
CHAOTIC = 0.9
"""Past this unevenness one honest client may hold nearly a whole stratum."""


@dataclass(frozen=True)
class Doubt:
    """One side's positive-label rate less another's, and the clients who put it highest."""

    sides: Floats
    """2 × strata: 1 where a stratum is on the side. A side with none has a rate of 0."""
    tables: Floats
    """Clients × sides × labels: the rows."""
    rest: Bools
    plausible: float
    """How far f honest clients might lower the rest's difference."""

    @classmethod
    def between(
        cls, sides: Floats, cells: Floats, tolerate: int, leeway: float, rest: Bools | None
    ) -> "Doubt":
        """The doubt that one group's rate is further above the others' than the counts say."""
        tables = _tabulate(sides, cells)
        rest = _rest(tables, tolerate) if rest is None else rest
        uneven = unevenness(tables[rest].reshape(-1, 4), tolerate)
        uneven *= leeway * max(1, uneven / CHAOTIC) ** 2
        rate = float(_rates(tables, rest).mean())
        plausible = BETWEEN * rate * (1 - rate) * uneven * _share(cells, tolerate)
        return cls(sides, tables, rest, plausible)

    @classmethod
    def of_label(cls, label: int, members: Floats, cells: Floats, tolerate: int) -> "Doubt":
        """The doubt that the label is rarer among these strata than the counts say."""
        sides = np.outer([1 - label, label], members)
        tables = _tabulate(sides, cells)
        rest = _rest(tables, tolerate)
        # Sites often differ more in their labels than in anything else, but two counts are noisy.
        in_labels = min(unevenness(tables[rest].sum(axis=1), tolerate), CHAOTIC * 2 / 3)
        uneven = max(unevenness(cells[rest], tolerate), in_labels)
        midway = (_rates(tables, rest) + _rates(tables, np.ones(len(rest)))) / 2
        plausible = WITHIN * np.sqrt(midway @ (1 - midway)) * uneven * _share(cells, tolerate)
        return cls(sides, tables, rest, float(plausible))

    @property
    def pooled(self) -> float:
        """The difference on every client's rows."""
        return _difference(self.tables, np.ones(len(self.rest)))

    @property
    def highest(self) -> float:
        """The difference on the rest's rows."""
        return _difference(self.tables, self.rest)

    def weights(self, allowed: float) -> Floats:
        """Weights that let the f move the difference only so far. The hardest pull is cut first."""
        weights, lowest = np.ones(len(self.rest)), self.highest - allowed
        if self.pooled < lowest:
            pulls = np.maximum(-_pulls(self.tables, self.rest), 0) * ~self.rest
            for_none, for_all = 1e-3 * allowed / len(pulls), pulls.max()
            for _ in range(16):
                level = np.sqrt(for_none * for_all)
                weights = np.minimum(ratio(level, pulls, 1), 1)
                within = _difference(self.tables, weights) >= lowest
                for_none, for_all = (level, for_all) if within else (for_none, level)
        return weights


def group_doubts(
    cells: Floats, strata: Strata, tolerate: int, rest: Bools | None = None
) -> list[Doubt]:
    """Each group that surely exists against the attribute's others, in both directions."""
    pairs = []
    for attribute in strata.attributes:
        groups = attribute.members[(cells @ attribute.members.T > 0).sum(axis=0) > tolerate]
        sides = [np.stack([each, groups.sum(axis=0) - each]) for each in groups]
        pairs += sides * (len(groups) > 1) + [each[::-1] for each in sides] * (len(groups) > 2)
    leeway = (len(pairs) / 2) ** 0.15  # the largest of more shifts is larger by chance
    return [Doubt.between(sides, cells, tolerate, leeway, rest) for sides in pairs]


def rarer_label(cells: Floats, tolerate: int) -> tuple[int, Doubt]:
    """The positive label, unless any n - f clients have it as the commoner; and its doubt."""
    everyone = np.ones(cells.shape[1])
    doubt = Doubt.of_label(1, everyone, cells, tolerate)
    return (1, doubt) if -doubt.highest < 0.5 else (0, Doubt.of_label(0, everyone, cells, tolerate))


def unevenness(cells: Floats, tolerate: int) -> float:
    """How much the clients' mixes differ, whatever their sizes: 1 / √(4α) for a Dirichlet split."""
    cells = cells[cells.any(axis=1)][:, cells.any(axis=0)]
    clients, strata = cells.shape
    if min(clients, strata) < 2:
        return 0.0
    mixes = cells + 0.1 * strata * cells.sum(axis=0) / cells.sum()
    for _ in range(3):  # give every stratum and every client the same total
        mixes /= mixes.sum(axis=0)
        mixes /= mixes.sum(axis=1, keepdims=True)
    crowding = (strata * (mixes**2).sum(axis=1) - 1) / (strata - 1)
    # Some liars may stay among the rest, just to look odd.
    most = 3 * np.sort(crowding)[-min((tolerate + 3) // 2, clients)]
    mean = np.clip(np.minimum(crowding, most).sum() / (clients - 0.8), 0, 0.95)
    return float(np.sqrt(4 / strata * mean / (1 - mean)))


def unevenness_of_smaller(cells: Floats, tolerate: int) -> float:
    """The unevenness without the f largest clients."""
    return unevenness(cells[but_largest(cells.sum(axis=1), tolerate)], tolerate)


def _tabulate(sides: Floats, cells: Floats) -> Floats:
    return sides[:, ::2] @ cells.reshape(len(cells), -1, 2)


def _rates(tables: Floats, weights: Floats | Bools) -> Floats:
    pooled = (weights @ tables.reshape(-1, 4)).reshape(2, 2)
    return ratio(pooled[:, 1], pooled.sum(axis=1))


def _difference(tables: Floats, weights: Floats | Bools) -> float:
    higher, lower = _rates(tables, weights)
    return float(higher - lower)


def _share(cells: Floats, tolerate: int) -> float:
    """f / n, and more where f is small, since the shift by a few clients varies more."""
    return float((tolerate + 0.45 * np.sqrt(tolerate)) / cells.any(axis=1).sum())


def _pulls(tables: Floats, rest: Bools) -> Floats:
    """What each client's rows add to the rest's difference, to first order."""
    rows = tables.sum(axis=2)
    surplus = tables[..., 1] - _rates(tables, rest) * rows
    surplus -= 1e-15 * rows * [1, -1]  # or a client that swamps the others would round to no pull
    return np.asarray(surplus @ ratio(np.array([1.0, -1.0]), rest @ rows))


def _rest(tables: Floats, tolerate: int) -> Bools:
    """Without the f clients that lower the difference most.

    Where liars fill a stratum together, no one of them seems to matter. So the search also starts
    without the largest holders of each stratum that lowers the difference.
    """
    lowering = tables[:, 0, 0], tables[:, 1, 1], tables.sum(axis=(1, 2))
    starts = [np.ones(len(tables), bool), *(but_largest(each, tolerate) for each in lowering)]
    ends = [_climb(tables, start, tolerate) for start in starts]
    return max(ends, key=partial(_difference, tables))


def _climb(tables: Floats, rest: Bools, tolerate: int) -> Bools:
    while True:
        trial = but_largest(-_pulls(tables, rest), tolerate)
        if _difference(tables, trial) <= _difference(tables, rest):
            return rest
        rest = trial
