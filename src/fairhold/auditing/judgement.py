"""What the sites' counts establish about the target, whichever f of the sites lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairhold.arrays import ratio
from fairhold.auditing.question import Question
from fairhold.auditing.screening import Returns
from fairhold.metrics.belief import as_reported, is_missed
from fairhold.metrics.bound import Claims
from fairhold.metrics.counts import Counts
from fairhold.metrics.gaps import defined
from fairhold.metrics.guarantee import Guarantee, establish
from fairhold.metrics.sets import Sets
from fairhold.objectives.fairness import Constraint, constraints
from fairhold.result import Verdict

UNLABELLED = "unlabelled_"
BLUR = 9 / 4
"""The most that a protected histogram is off in a cell, as a multiple of the site's `min_rows`."""


@dataclass(frozen=True)
class Standing:
    """One set of decisions against the target: a `Claims` for each constraint."""

    targets: Sequence[Constraint]
    reported: Sequence[Claims]
    widened: Sequence[Claims]
    """The same, with room for the rows that sites keep back."""

    @cached_property
    def own(self) -> Guarantee:
        """On the honest sites' rows."""
        return establish(self.targets, self.widened)

    @cached_property
    def new(self) -> Guarantee:
        """For new people like them."""
        return establish(self.targets, self.widened, new=True)

    @property
    def estimate(self) -> float | None:
        """The largest gap if every site is believed."""
        pairs = zip(self.targets, self._believed, strict=True)
        gaps = [value for target, value in pairs if target.favourable is None]
        return defined(np.max(gaps)) if gaps else None

    @property
    def verdict(self) -> Verdict:
        """Certified, unverified or missed."""
        if self.own.met:
            return "certified" if self.new.met else "unverified"
        return "missed" if is_missed(self.targets, self._believed) else "unverified"

    @cached_property
    def _believed(self) -> list[float]:
        """Each constraint's left side on all of the sites' rows, or NaN."""
        return list(map(as_reported, self.targets, self.reported))


@dataclass(frozen=True)
class Judge:
    """Sets the usable answers against the question's target."""

    question: Question
    returns: Returns
    tolerate: int

    @cached_property
    def sets(self) -> Sets:
        """The sets of sites that could be the honest ones."""
        return Sets(self.tolerate, np.isin(self.returns.names, self.question.settings.trust))

    def counts(self, model: int = 0, part: str = "") -> Counts:
        """A model's counts and histogram, on the labelled rows or the `UNLABELLED`."""
        which, scorer = ("", "second_")[model], self.question.scorers[model]
        counts = self.returns.counts(part, which)
        above = self.returns.fields.get(f"{part}{which}above")
        return counts if above is None else counts.with_histogram(above, scorer.decision)

    @cached_property
    def models(self) -> list[Standing]:
        """Each model at its own threshold."""
        return [
            self._standing(self.counts(model), self.counts(model, UNLABELLED))
            for model in range(len(self.question.scorers))
        ]

    @cached_property
    def thresholds(self) -> list[Standing]:
        """The first model at each threshold of its histogram."""
        parts, found = (self.counts(), self.counts(0, UNLABELLED)), list[Standing]()
        for at in range(len(parts[0].above)):
            if at and all((each.above[at] == each.above[at - 1]).all() for each in parts):
                found.append(found[-1])
            else:
                moved = (replace(each, positives=each.above[at]) for each in parts)
                found.append(self._standing(*moved, blurred=True))
        if (in_use := self.question.scorers[0].decision) is not None:
            found[in_use] = self.models[0]
        return found

    @cached_property
    def small_groups(self) -> dict[str, list[str]]:
        """By attribute, the groups that are outside the verdict."""
        return self.models[0].own.small_groups

    def parity_gap(self) -> float | None:
        """The largest gap in parity with the unlabelled rows put back, if parity has the target."""
        everyone = self._claims(self.returns.counts() + self.returns.counts(UNLABELLED))
        claims = [everyone] * len(self._parity)
        return Standing(self._parity, claims, claims).estimate

    @cached_property
    def _constraints(self) -> list[Constraint]:
        question = self.question
        return constraints(self.returns.strata, question.settings, question.favourable or 0)

    @cached_property
    def _parity(self) -> list[Constraint]:
        return [each for each in self._constraints if not each.needs_labels]

    def _standing(self, labelled: Counts, others: Counts, *, blurred: bool = False) -> Standing:
        """Parity needs no label, so it must also hold with the unlabelled rows put back."""
        parity = self._parity if others.rows.any() else []
        claims = [self._claims(labelled)] * len(self._constraints)
        claims += [self._claims(labelled.decisions() + others.decisions())] * len(parity)
        widened = [self._widened(each, blurred) for each in claims]
        return Standing(self._constraints + parity, claims, widened)

    def _claims(self, counts: Counts) -> Claims:
        yeses, least = counts.positives, self.question.settings.min_group
        by_stratum = (counts.weight, counts.rows, counts.squares)
        weight, rows, squares = map(self.returns.strata.per_entry, by_stratum)
        return Claims(weight, yeses, yeses, self.sets, rows, squares, least)

    def _widened(self, claims: Claims, blurred: bool) -> Claims:
        """Allow for the rows that sites keep back, each with its stratum's typical weight."""
        hidden, typical = self.returns.hidden, ratio(claims.squares, claims.rows)
        omitted = self.returns.omitted * typical
        blur = blurred * BLUR * (hidden + (hidden > 0)) * typical
        return replace(
            claims,
            rows=claims.rows + omitted,
            fewest=np.maximum(claims.fewest - blur, 0),
            most=np.minimum(claims.most + blur, claims.rows) + omitted,
            squares=claims.squares + omitted * typical,
            hidden=hidden,
        )
