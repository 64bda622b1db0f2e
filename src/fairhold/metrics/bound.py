"""The most that two groups' rates can differ on the honest clients' rows, whichever f clients lie.

The honest clients are one of the sets of at least n - f, and their counts are true. So the largest
difference over those sets is an upper bound. It is exact while the sets are few enough to list.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fairhold.arrays import Bools, Floats, Ints, ratio
from fairhold.metrics.sets import Sets
from fairhold.objectives.fairness import Constraint

RISK = 0.001
"""The chance that noise on the counts makes a bound fail."""
SAMPLING_RISK = 0.05
"""The chance that a bound for new people fails."""
BATCH = 32
"""How many pairs of groups are examined at a time."""


@dataclass(frozen=True)
class Claims:
    """What clients say of their cells, and whom to doubt. Arrays are clients × entries."""

    rows: Floats
    """Each cell's rows, or their total weight."""
    fewest: Floats
    most: Floats
    """The fewest and the most of them that get a yes."""
    sets: Sets
    people: Floats
    """Each cell's rows, whatever their weights."""
    squares: Floats
    """The sum of their squared weights."""
    min_group: int = 1
    """On a set with fewer of its people, a group is not compared."""
    shares: Floats | None = None
    """Each stratum's known share of the population, in place of the clients' own mix."""
    noise: float = 0.0
    """The deviation of the Gaussian noise on each count, which was then rounded and clamped."""
    hidden: Floats | float = 0.0
    """The most rows that a cell reported as empty may hold."""
    optimism: Floats | float = 0.0
    """How much higher each cell's rate would be, had the model not been fitted to its rows."""

    @classmethod
    def of(cls, rows: Floats, positives: Floats, tolerate: int = 0) -> "Claims":
        """Exact counts. NaN or an impossible count is no answer, so it may stand for any."""
        known = (positives <= rows).all(axis=1, keepdims=True)
        sets = Sets(tolerate, np.zeros(len(rows), bool))
        return cls(
            rows, np.where(known, positives, 0), np.where(known, positives, rows), sets, rows, rows
        )


class Case(NamedTuple):
    """Two groups, and the set of clients that puts the first's rate furthest above the other's."""

    higher: int
    lower: int
    clients: Floats
    value: float
    """A bound on the constraint's left side, with the pair's margin."""


def _highest_first(values: Floats, places: Ints) -> Iterator[Ints]:
    """The places in batches, by falling value. The first few mostly suffice, so they sort alone."""
    if not len(places):
        return
    negated, few = -values[places], min(8 * BATCH, len(places))
    near = ~(negated > np.partition(negated, few - 1)[few - 1 : few])
    for part, start, end in ((near, 0, few), (slice(None), few, len(places))):
        ranked = places[part][np.argsort(negated[part], kind="stable")]
        yield from (ranked[at : at + BATCH] for at in range(start, end, BATCH))


class Rates:
    """The groups' rates that one constraint compares, over every set of clients.

    A group's rate is a fixed mix of *terms*, each a ratio of two sums over the set. The terms are
    the groups themselves or, with known shares, the strata.
    """

    def __init__(self, claims: Claims, members: Floats, compared: Bools | None = None) -> None:
        """The groups `compared` are by default those with enough rows."""
        self.claims, self.members = claims, members
        self.terms: Floats = members
        self.mix: Floats = np.eye(len(members))
        if claims.shares is not None:
            self.terms = np.eye(members.shape[1])
            self.mix = ratio(members * claims.shares, (members @ claims.shares)[:, None])
        self.rows, self.fewest, self.most = (
            each @ self.terms.T for each in (claims.rows, claims.fewest, claims.most)
        )
        self.people = claims.people @ members.T
        large = (self.people.sum(axis=0) >= claims.min_group) & self.mix.any(axis=1)
        self.compared: Bools = large if compared is None else compared
        self.pairs = np.outer(self.compared, self.compared) & ~np.eye(len(members), dtype=bool)
        self.pooled = ratio((self.fewest + self.most).sum(axis=0) / 2, self.rows.sum(axis=0))

    def worst(
        self, constraint: Constraint, margins: Floats | float = 0.0, among: Bools | bool = True
    ) -> list[Case]:
        """The worst pairs of groups, the very worst first. `margins` is added to each pair's."""
        high, low = (each.max(axis=0) for each in (self._extremes[0], -self._extremes[1]))
        margins = np.broadcast_to(margins, (len(high), len(high)))
        ceilings = np.add.outer(constraint.high * high, constraint.low * low) + margins
        waiting = np.flatnonzero(self.pairs & among)
        cases: list[Case] = []
        for batch in _highest_first(ceilings.ravel(), waiting):
            if cases and ceilings.flat[batch[0]] <= cases[0].value:
                break
            a, b = np.divmod(batch, len(high))
            values, sets = self._examine(constraint, a, b)
            values = np.minimum(values + margins[a, b], ceilings[a, b])
            cases += map(Case, a.tolist(), b.tolist(), sets, values.tolist())
            cases = sorted(cases, key=lambda case: -case.value)[:BATCH]
        return [case for case in cases if case.value > -np.inf]

    def rivals(self, constraint: Constraint, case: Case, most: int) -> tuple[Floats, Floats]:
        """The case's set and, if sets are listed, the pair's next worst; and its value on each."""
        if (sets := self.claims.sets.listed) is None or most == 1:
            return case.clients[None], np.array([case.value])
        high, low = self._extremes
        values = constraint.high * high[:, case.higher] - constraint.low * low[:, case.lower]
        worst = np.argsort(-values, kind="stable")[: min(most, np.isfinite(values).sum())]
        return sets[worst], values[worst] + case.value - values.max()

    def blur(self, constraint: Constraint, groups: int) -> Floats:
        """What hidden rows and noise can add to each pair, for so many groups at once.

        Clamping shifts a count's mean by at most σ/√π, and rounding by a half. What is left is a
        Lipschitz function of Gaussians, so it has their tails. The honest clients are one fixed
        set, so the number of sets does not enter.
        """
        claims = self.claims
        hidden = self.terms @ (claims.hidden * (claims.people == 0)).sum(axis=0)
        reach = ratio(hidden, self._fewest_rows + hidden)
        if claims.noise:
            cells = len(claims.rows) * self.terms.sum(axis=1)
            tail = np.sqrt(2 * cells * np.log(4 * groups / RISK))
            doubt = claims.noise * (cells / np.sqrt(np.pi) + tail) + cells / 2
            moved = doubt * (1 + self._term_extremes[0].max(axis=0))
            reach += ratio(moved, np.maximum(self._fewest_rows - doubt, 0), 1)
        reach = self.mix @ np.minimum(reach, 1)
        return np.asarray(np.add.outer(constraint.high * reach, constraint.low * reach))

    def sampling(self, constraint: Constraint, pairs: int) -> Floats:
        """What each pair may gain on new people: sampling error, for so many pairs at once, and
        the model's fit to these rows."""
        claims, (high, low) = self.claims, self._term_extremes
        weight, _ = claims.sets.highest(claims.squares @ self.terms.T, self.rows)
        effective = ratio(self._fewest_rows, weight)  # Kish's (1965) sample size
        rate = np.clip(0.5, low.min(axis=0), high.max(axis=0))
        rate = (rate * effective + 1) / (effective + 2)  # so that a rate of 0 still has an error
        variance = self.mix**2 @ ratio(rate * (1 - rate), effective, 0.25)
        z = NormalDist().inv_cdf(1 - SAMPLING_RISK / max(pairs, 1))
        error = np.sqrt(np.add.outer(constraint.high**2 * variance, constraint.low**2 * variance))
        moved = self.terms @ (claims.rows * claims.optimism).sum(axis=0)
        moved = self.mix @ ratio(moved, self.rows.sum(axis=0))
        fit = np.subtract.outer(constraint.high * moved, constraint.low * moved)
        return np.asarray(z * error + np.maximum(fit, 0))

    @cached_property
    def sure(self) -> Bools:
        """The groups that have enough rows on every set."""
        return self.claims.sets.least(self.people) >= self.claims.min_group

    @cached_property
    def _fewest_rows(self) -> Floats:
        """Each term's fewest rows, on a set where it is compared."""
        claims = self.claims
        least = claims.sets.least(self.rows)
        if claims.shares is not None:
            return least
        if (sets := claims.sets.listed) is not None:
            present = sets @ self.people >= claims.min_group
            return np.asarray(
                (sets @ self.rows).min(axis=0, where=present, initial=self.rows.sum())
            )
        lightest = ratio(self.rows, self.people, np.inf).min(axis=0)
        return np.asarray(np.maximum(least, claims.min_group * np.nan_to_num(lightest, posinf=0)))

    @cached_property
    def _term_extremes(self) -> tuple[Floats, Floats]:
        """Each term's highest and lowest rate: on each listed set, or else on any set."""
        sets, known = self.claims.sets, self.claims.shares is not None
        if sets.listed is not None:
            rows = sets.listed @ self.rows
            return ratio(sets.listed @ self.most, rows, 1), ratio(sets.listed @ self.fewest, rows)
        both, _ = sets.highest(np.hstack([self.most, -self.fewest]), np.tile(self.rows, 2))
        high, negated = both.reshape(2, 1, -1)
        absent = known & (sets.least(self.rows) == 0)
        return np.where(absent, 1, high), np.where(absent, 0, -negated)

    @cached_property
    def _extremes(self) -> tuple[Floats, Floats]:
        """The same of each group. On a set where it is not compared, it is never the extreme."""
        high, low = self._term_extremes
        if self.claims.shares is not None:
            return high @ self.mix.T, low @ self.mix.T
        if (sets := self.claims.sets.listed) is None:
            return high, low
        present = sets @ self.people >= self.claims.min_group
        return np.where(present, high, -np.inf), np.where(present, low, np.inf)

    def _examine(self, constraint: Constraint, a: Ints, b: Ints) -> tuple[Floats, Floats]:
        """A bound for each pair, and the set that comes nearest to it."""
        sets, (high, low) = self.claims.sets, self._extremes
        if sets.listed is not None:
            values = constraint.high * high[:, a] - constraint.low * low[:, b]
            return values.max(axis=0), sets.listed[values.argmax(axis=0)]
        # With c a term's pooled rate, s its share of the set's N rows and m the middle of the range
        # of s: rate - c = Σ(yeses - c·rows) / (m·N) + (rate - c)(1 - s/m). The first parts add up
        # to one ratio, whose maximum is exact. The second is small, and is bounded term by term.
        total, centre = self.rows.sum(axis=1, keepdims=True), self.pooled
        largest, negated = sets.highest(np.hstack([self.rows, -self.rows]), total)[0].reshape(2, -1)
        middle, (high, low) = (largest - negated) / 2, self._term_extremes
        stray = np.maximum(high[0] - centre, centre - low[0]) * (ratio(largest, middle, 2) - 1)
        up, down = constraint.high * self.mix[a], constraint.low * self.mix[b]
        surplus = ratio(self.most - centre * self.rows, middle) @ up.T
        surplus -= ratio(self.fewest - centre * self.rows, middle) @ down.T
        linear, worst = sets.highest(surplus, total)
        return (up - down) @ centre + linear + (up + down) @ stray, worst
