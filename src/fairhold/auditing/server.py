"""The coordinator's half of an audit: from the sites' sums to a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from fairhold.auditing.drift import feature_shifts, outcome_shifts
from fairhold.auditing.judgement import UNLABELLED, Judge
from fairhold.auditing.question import Answer, Question, Scorer
from fairhold.auditing.screening import collect
from fairhold.errors import InputError
from fairhold.metrics.clients import client_records, scarce_groups
from fairhold.metrics.counts import Counts
from fairhold.metrics.disclosure import MERGED, few, publishable
from fairhold.metrics.evaluation import Reading, at_thresholds, evaluate, share
from fairhold.metrics.gaps import correct
from fairhold.metrics.intervals import effective_rows, paired_interval
from fairhold.metrics.scores import Thresholds
from fairhold.objectives.strata import BINARY
from fairhold.provenance import today, versions
from fairhold.result import Audit, Comparison, Result, Shift, Threshold, Unlabelled
from fairhold.tables.spelling import counted
from fairhold.trained import TrainedModel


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
    return Conclusion.of(question, answers, models).audit(trained, exact=exact)


@dataclass(frozen=True)
class Conclusion:
    """The judged answers, from which both the exact audit and the one to publish are drawn up."""

    judge: Judge
    models: Sequence[TrainedModel]

    @classmethod
    def of(
        cls, question: Question, answers: Mapping[str, Answer | str], models: Sequence[TrainedModel]
    ) -> "Conclusion":
        """Screen the answers."""
        settings, schema = question.settings, models[0].schema if models else None
        tolerate = settings.tolerated(len(answers))
        if strangers := set(settings.trust) - set(answers):
            raise InputError(f"--trust names {min(strangers)!r}, which is not one of the sites.")
        expected = schema.combinations if schema and schema.sensitive == settings.sensitive else ()
        returns = collect(question, answers, tolerate, schema.width + 1 if schema else 0, expected)
        if not returns.fields["rows"].any():
            raise InputError(f"No row has a value of {settings.label!r}. Audit with --no-label.")
        for attribute in returns.strata.attributes:
            if not attribute.groups:
                raise InputError(f"No row is in any group by {attribute.name!r}.")
        return cls(Judge(question, returns, tolerate), models)

    def audit(self, trained: Result | None, *, exact: bool) -> Audit:
        """Every figure."""
        judge, question, returns = self.judge, self.judge.question, self.judge.returns
        settings, scorer = question.settings, question.scorers[0]
        counts, everyone = judge.counts(), np.ones(len(returns.names), bool)
        standing, reading, pooled = judge.models[0], self._reading(0), self._pooled(counts, exact)
        unlabelled = self._unlabelled(exact)
        evaluation = evaluate(pooled, reading)
        drift = [*outcome_shifts(trained, evaluation)] if trained else []
        return Audit(
            verdict=standing.verdict,
            estimate=standing.estimate,
            bound=standing.own.gap,
            new_bound=standing.new.gap,
            ratio_bound=standing.own.ratio,
            new_ratio_bound=standing.new.ratio,
            small_groups=judge.small_groups,
            scarce_groups=scarce_groups(counts.rows, judge.sets, reading),
            tolerate=judge.tolerate,
            gaps=evaluation.gaps(settings.metrics),
            evaluation=evaluation,
            clients=client_records(
                returns.names,
                counts.rows,
                counts,
                everyone,
                counts.weight.sum(axis=1),
                reading,
                exact=exact,
            ),
            absent=returns.refused,
            thresholds=self._thresholds(pooled, reading),
            notes=self._notes(counts, pooled, unlabelled),
            date=today(),
            settings=settings,
            versions=versions(),
            subject=self.models[0].schema.label if self.models else scorer.name,
            classes=question.classes,
            threshold=scorer.threshold,
            bin_width=max(np.diff(scorer.thresholds).round(12).tolist(), default=None),
            unlabelled=unlabelled,
            comparison=self._comparison(counts, exact) if len(question.scorers) > 1 else None,
            drift=[*drift, *self._feature_shifts(counts)],
            model_sha256=self.models[0].sha256 if self.models else None,
        )

    def _reading(self, model: int) -> Reading:
        question = self.judge.question
        return Reading(
            self.judge.returns.strata,
            question.settings.metrics,
            question.favourable,
            question.settings.label is not None,
            self.judge.small_groups,
            _grid(question.scorers[model], self.models[model] if self.models else None),
            question.classes,
        )

    def _pooled(self, counts: Counts, exact: bool) -> Counts:
        pooled = counts.pooled()
        return pooled if exact else publishable(pooled, self.judge.returns.strata)

    def _thresholds(self, pooled: Counts, reading: Reading) -> list[Threshold]:
        if not len(pooled.above):
            return []
        return [
            msgspec.structs.replace(
                row,
                bound=each.own.gap,
                new_bound=each.new.gap if each.own.met else None,
                verdict=each.verdict,
            )
            for row, each in zip(at_thresholds(pooled, reading), self.judge.thresholds, strict=True)
        ]

    def _unlabelled(self, exact: bool) -> Unlabelled | None:
        if not (rows := int(self.judge.returns.counts(UNLABELLED).rows.sum())):
            return None
        return Unlabelled(None if few(rows) and not exact else rows, self.judge.parity_gap())

    def _comparison(self, first: Counts, exact: bool) -> Comparison:
        second, standing = self.judge.counts(1), self.judge.models[1]
        both = np.minimum(
            self.judge.returns.fields["both_positives"],
            np.minimum(first.positives, second.positives),
        )
        pooled = self._pooled(second, exact)
        only_first, only_second = (
            self._pooled(replace(first, positives=each.positives - both), exact).positives
            for each in (first, second)
        )
        strata, total = self.judge.returns.strata, pooled.weight.sum()
        if strata.classes == BINARY:  # A yes of one model alone is a no of the other alone.
            changed, to_right = only_first + only_second, strata.labels == 1
            gains = np.where(to_right, (only_second, only_first), (only_first, only_second))
        else:
            changed = strata.by_answer(only_second).sum(axis=1)
            gains = correct(pooled.weight, np.stack([only_second, only_first]))
        gained, lost = (gains.sum(axis=1) / total).tolist()
        rows = float(effective_rows(total, pooled.squares.sum()))
        labelled = self.judge.question.settings.label is not None
        return Comparison(
            name=self.judge.question.scorers[1].name,
            verdict=standing.verdict,
            estimate=standing.estimate,
            bound=standing.own.gap,
            new_bound=standing.new.gap,
            evaluation=evaluate(pooled, self._reading(1)),
            changed=share(changed, np.ones(len(strata)), pooled),
            accuracy_gain=gained - lost if labelled else None,
            gain_interval=paired_interval(gained * rows, lost * rows, rows) if labelled else None,
        )

    def _feature_shifts(self, counts: Counts) -> list[Shift]:
        if not self.models:
            return []
        means = self.judge.returns.fields["features"]
        sent = means[..., -1] > 0  # The last is the intercept's, which a withheld stratum lacks.
        if not (weight := counts.weight * sent).any():
            return []
        pooled = np.einsum("cs,csf->f", weight, means)
        return list(
            feature_shifts(self.models[0].schema, pooled / pooled[-1], counts.rows[sent].sum())
        )

    def _notes(self, counts: Counts, pooled: Counts, unlabelled: Unlabelled | None) -> list[str]:
        notes = []
        if unlabelled:
            rows = counted(unlabelled.rows) if unlabelled.rows else "a few rows"
            notes.append(f"Left out {rows} with no {self.judge.question.settings.label!r}.")
        if not np.array_equal(pooled.rows, counts.rows.sum(axis=0)):
            notes.append(MERGED)
        if hidden := int(self.judge.returns.hidden.max()):
            notes.append(
                f"Sites keep back cells of up to {hidden} rows, and blur their histograms of "
                "scores. The bounds allow for both."
            )
        return notes


def _grid(scorer: Scorer, model: TrainedModel | None) -> Thresholds:
    edges = scorer.thresholds
    if not scorer.states_chances or not len(edges):
        return Thresholds(edges)
    middles = np.convolve([0, *edges, 1], [0.5, 0.5], "valid").clip(1e-9, 1 - 1e-9)
    return Thresholds(edges, model.calibrate(np.log(middles / (1 - middles))) if model else middles)
