"""The coordinator's half of an audit: from the sites' sums to a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from fairhold.arrays import ratio
from fairhold.auditing.drift import feature_shifts, outcome_shifts
from fairhold.auditing.question import Answer, Question, Scorer
from fairhold.auditing.screening import Returns, collect
from fairhold.errors import InputError
from fairhold.metrics.bound import Claims, Rates
from fairhold.metrics.clients import client_records, scarce_groups
from fairhold.metrics.counts import Counts
from fairhold.metrics.disclosure import MERGED, publishable
from fairhold.metrics.evaluation import Reading, at_thresholds, evaluate, share
from fairhold.metrics.gaps import defined
from fairhold.metrics.guarantee import Guarantee, establish
from fairhold.metrics.intervals import effective_rows, paired_interval
from fairhold.metrics.scores import Grid
from fairhold.metrics.sets import Sets
from fairhold.objectives.fairness import Constraint, constraints
from fairhold.provenance import today, versions
from fairhold.result import Audit, Comparison, Result, Shift, Threshold, Unlabelled, Verdict
from fairhold.settings import MIN_ROWS
from fairhold.tables.spelling import counted
from fairhold.trained import TrainedModel

UNLABELLED = "unlabelled_"


class Standing(NamedTuple):
    """What is established if all sites are believed, if f are not, and also for new people."""

    estimate: float | None
    own: Guarantee
    new: Guarantee
    verdict: Verdict


def conclude(
    question: Question,
    answers: Mapping[str, Answer | str],
    models: Sequence[TrainedModel] = (),
    *,
    trained: Result | None = None,
    exact: bool = False,
) -> Audit:
    """The audit that these answers make, by site. A string says why a site has no answer.

    `models` are the saved scorers, and `trained` is the first one's run, which the rows are
    compared with. Unless `exact`, no count of a few people is in the audit or follows from it.
    """
    tolerate = question.settings.tolerated(len(answers))
    if strangers := set(question.settings.trust) - set(answers):
        raise InputError(f"--trust names {min(strangers)!r}, which is not one of the sites.")
    schema = models[0].schema if models else None
    same = schema is not None and schema.sensitive == question.settings.sensitive
    expected = schema.combinations if schema and same else ()
    returns = collect(question, answers, tolerate, schema.width + 1 if schema else 0, expected)
    return _Conclusion(question, returns, tolerate, models, exact).audit(trained)


@dataclass(frozen=True)
class _Conclusion:
    question: Question
    returns: Returns
    tolerate: int
    models: Sequence[TrainedModel]
    exact: bool

    def audit(self, trained: Result | None) -> Audit:
        settings, scorer = self.question.settings, self.question.scorers[0]
        counts, everyone = self._counts(0), np.ones(len(self.returns.names), bool)
        if not counts.rows.any():
            raise InputError(f"No row has a value of {settings.label!r}. Audit with --no-label.")
        standing, reading = self._standing(0), self._reading(0)
        pooled = self._pooled(counts)
        evaluation = evaluate(pooled, reading)
        drift = [*outcome_shifts(trained, evaluation)] if trained else []
        return Audit(
            verdict=standing.verdict,
            estimate=standing.estimate,
            bound=standing.own.gap,
            new_bound=standing.new.gap,
            ratio_bound=standing.own.ratio,
            new_ratio_bound=standing.new.ratio,
            small_groups=self._small_groups,
            scarce_groups=scarce_groups(counts.rows, self._sets, reading),
            tolerate=self.tolerate,
            gaps=evaluation.gaps(settings.metrics),
            evaluation=evaluation,
            clients=client_records(
                self.returns.names,
                counts.rows,
                counts,
                everyone,
                counts.weight.sum(axis=1),
                reading,
                exact=self.exact,
            ),
            absent=self.returns.refused,
            thresholds=self._thresholds(counts, pooled, reading),
            notes=self._notes(counts, pooled),
            date=today(),
            settings=settings,
            versions=versions(),
            subject=self.models[0].schema.label if self.models else scorer.name,
            classes=self.question.classes,
            threshold=scorer.threshold,
            bin_width=max(np.diff(scorer.thresholds).round(12).tolist(), default=None),
            unlabelled=self._unlabelled(),
            comparison=self._comparison(counts) if len(self.question.scorers) > 1 else None,
            drift=[*drift, *self._feature_shifts(counts)],
            model_sha256=self.models[0].sha256 if self.models else None,
        )

    @cached_property
    def _constraints(self) -> list[Constraint]:
        return constraints(self.returns.strata, self.question.settings, self.question.favourable)

    @cached_property
    def _parity(self) -> list[Constraint]:
        return [each for each in self._constraints if not each.needs_labels]

    @cached_property
    def _small_groups(self) -> dict[str, list[str]]:
        return establish(self._constraints, self._claims(self.returns.counts())).small_groups

    @cached_property
    def _sets(self) -> Sets:
        return Sets(self.tolerate, np.isin(self.returns.names, self.question.settings.trust))

    def _counts(self, model: int, part: str = "") -> Counts:
        which, scorer = ("", "second_")[model], self.question.scorers[model]
        counts = self.returns.counts(part, which)
        above = self.returns.fields.get(f"{part}{which}above")
        return counts if above is None else counts.with_histogram(above, scorer.decision)

    def _claims(self, counts: Counts) -> Claims:
        yeses, least = counts.positives, self.question.settings.min_group
        return Claims(counts.weight, yeses, yeses, self._sets, counts.rows, counts.squares, least)

    def _widened(self, claims: Claims, *, histogram: bool = False) -> Claims:
        """Allow for the rows that sites keep back, each with its stratum's typical weight."""
        hidden, typical = self.returns.hidden, ratio(claims.squares, claims.rows)
        omitted = self.returns.omitted * typical
        # A site that hides small strata also blurs its histogram, by at most as many rows.
        blur = histogram * (hidden + (hidden > 0)) * typical
        return replace(
            claims,
            rows=claims.rows + omitted,
            fewest=np.maximum(claims.fewest - blur, 0),
            most=np.minimum(claims.most + blur, claims.rows) + omitted,
            squares=claims.squares + omitted * typical,
            hidden=hidden,
        )

    def _evidence(self, labelled: Counts, others: Counts) -> tuple[list[Constraint], list[Claims]]:
        """Parity needs no label, so it must also hold with the unlabelled rows put back."""
        parity = self._parity if others.rows.any() else []
        claims = [self._claims(labelled)] * len(self._constraints)
        claims += [self._claims(labelled.decisions() + others.decisions())] * len(parity)
        return self._constraints + parity, claims

    def _standing(self, model: int) -> Standing:
        targets, claims = self._evidence(self._counts(model), self._counts(model, UNLABELLED))
        widened = list(map(self._widened, claims))
        own, new = establish(targets, widened), establish(targets, widened, new=True)
        estimate, believed = _believe(targets, claims)
        return Standing(estimate, own, new, _verdict(own.met and new.met, believed))

    def _reading(self, model: int) -> Reading:
        settings = self.question.settings
        return Reading(
            self.returns.strata,
            settings.metrics,
            self.question.favourable,
            settings.label is not None,
            self._small_groups,
            _grid(self.question.scorers[model], self.models[model] if self.models else None),
        )

    def _pooled(self, counts: Counts) -> Counts:
        pooled = counts.pooled()
        return pooled if self.exact else publishable(pooled, self.returns.strata)

    def _thresholds(self, counts: Counts, pooled: Counts, reading: Reading) -> list[Threshold]:
        """Each threshold of the histogram, with its own bound and verdict."""
        others, in_use = self._counts(0, UNLABELLED), self.question.scorers[0].decision
        judged: list[Threshold] = []
        for at, row in enumerate(at_thresholds(pooled, reading)):
            same = at and all(
                (each.above[at] == each.above[at - 1]).all() for each in (counts, others)
            )
            if same and in_use not in (at, at - 1):
                judged.append(msgspec.structs.replace(judged[-1], threshold=row.threshold))
                continue
            parts = (replace(each, positives=each.above[at]) for each in (counts, others))
            targets, claims = self._evidence(*parts)
            widened = [self._widened(each, histogram=at != in_use) for each in claims]
            own = establish(targets, widened)
            new = establish(targets, widened, new=True) if own.met else None
            verdict = _verdict(bool(new and new.met), own.met or _believe(targets, claims)[1])
            bounds = {"bound": own.gap, "new_bound": new.gap if new else None}
            judged.append(msgspec.structs.replace(row, verdict=verdict, **bounds))
        return judged

    def _unlabelled(self) -> Unlabelled | None:
        others = self.returns.counts(UNLABELLED)
        if not (rows := int(others.rows.sum())):
            return None
        everyone = self._claims(self.returns.counts() + others)
        gap, _ = _believe(self._parity, [everyone] * len(self._parity))
        return Unlabelled(rows if self.exact or rows >= MIN_ROWS else None, gap)

    def _comparison(self, first: Counts) -> Comparison:
        second, standing = self._counts(1), self._standing(1)
        both = np.minimum(
            self.returns.fields["both_positives"], np.minimum(first.positives, second.positives)
        )
        pooled = self._pooled(second)
        only_first, only_second = (
            self._pooled(replace(first, positives=each.positives - both)).positives
            for each in (first, second)
        )
        labels, total = self.returns.strata.labels, pooled.weight.sum()
        gained = float(np.where(labels, only_second, only_first).sum() / total)
        lost = float(np.where(labels, only_first, only_second).sum() / total)
        rows = float(effective_rows(total, pooled.squares.sum()))
        labelled = self.question.settings.label is not None
        return Comparison(
            name=self.question.scorers[1].name,
            verdict=standing.verdict,
            estimate=standing.estimate,
            bound=standing.own.gap,
            new_bound=standing.new.gap,
            evaluation=evaluate(pooled, self._reading(1)),
            changed=share(only_first + only_second, np.ones(len(labels)), pooled),
            accuracy_gain=gained - lost if labelled else None,
            gain_interval=paired_interval(gained * rows, lost * rows, rows) if labelled else None,
        )

    def _feature_shifts(self, counts: Counts) -> list[Shift]:
        if not self.models:
            return []
        means = self.returns.fields["features"]
        sent = means[..., -1] > 0  # The last is the intercept's, which a withheld stratum lacks.
        if not (weight := counts.weight * sent).any():
            return []
        pooled = np.einsum("cs,csf->f", weight, means)
        return list(
            feature_shifts(self.models[0].schema, pooled / pooled[-1], counts.rows[sent].sum())
        )

    def _notes(self, counts: Counts, pooled: Counts) -> list[str]:
        notes = []
        if (unlabelled := self._unlabelled()) is not None:
            rows = counted(unlabelled.rows) if unlabelled.rows else "a few rows"
            notes.append(f"Left out {rows} with no {self.question.settings.label!r}.")
        if not np.array_equal(pooled.rows, counts.rows.sum(axis=0)):
            notes.append(MERGED)
        if hidden := int(self.returns.hidden.max()):
            notes.append(
                f"Sites keep back cells of up to {hidden} rows, and blur their histograms of "
                "scores. The bounds allow for both."
            )
        return notes


def _verdict(shown: bool, believed: bool) -> Verdict:
    return "certified" if shown else "unverified" if believed else "missed"


def _believe(targets: Sequence[Constraint], claims: Sequence[Claims]) -> tuple[float | None, bool]:
    """The largest gap if every site is believed, and whether no target is then seen to fail."""
    found, met = [], True
    for target, said in zip(targets, claims, strict=True):
        trusting = replace(said, sets=replace(said.sets, tolerate=0))
        cases = Rates(trusting, target.members).worst(target)
        met &= not cases or cases[0].value <= target.limit
        if target.favourable is None:
            found.append(cases[0].value if cases else np.nan)
    return defined(np.max(found)) if found else None, met


def _grid(scorer: Scorer, model: TrainedModel | None) -> Grid:
    edges = scorer.thresholds
    if not scorer.states_chances or not len(edges):
        return Grid(edges)
    middles = np.convolve([0, *edges, 1], [0.5, 0.5], "valid").clip(1e-9, 1 - 1e-9)
    return Grid(edges, model.calibrate(np.log(middles / (1 - middles))) if model else middles)
