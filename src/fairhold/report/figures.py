"""The tables that the terminal, the report and the model card share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from fairhold.metrics.disclosure import few
from fairhold.report import wording
from fairhold.report.wording import METRIC_NAMES, at_most, counted, figure, percent, span
from fairhold.result import (
    Assessment,
    AttributeRates,
    Audit,
    Comparison,
    Evaluation,
    Gaps,
    Rate,
    Result,
    Shift,
    Threshold,
)
from fairhold.settings import Metric

_NONE = "–"


class Figure(NamedTuple):
    """One number with its name, and what to read it against."""

    name: str
    value: str
    aside: str = ""


@dataclass(frozen=True)
class Table:
    """Rows of text. The first column names each row."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: Sequence[int] = ()
    """The rows to draw the eye to."""


def performance(evaluation: Evaluation) -> list[Figure]:
    """Accuracy and its companions, as far as they are known."""
    found = []
    if evaluation.accuracy.value is not None:
        constant = f"always giving the commoner answer: {percent(evaluation.majority_accuracy)}"
        found.append(Figure("Accuracy", percent(evaluation.accuracy.value), constant))
        if evaluation.recall and evaluation.precision:
            found += [
                Figure(
                    "Recall",
                    percent(evaluation.recall.value),
                    "of those with the outcome get a yes",
                ),
                Figure("Precision", percent(evaluation.precision.value), "of the yeses are right"),
            ]
    if scores := evaluation.scores:
        found.append(Figure("AUC", figure(scores.auc), f"to within {at_most(scores.auc_error)}"))
    return found


def target_gaps(result: Assessment) -> list[Figure]:
    """Each gap that has the target, among the groups that the verdict covers."""
    found = []
    for name, attribute in result.evaluation.attributes.items():
        found += [_gap(result, name, metric) for metric in result.settings.metrics]
        if result.settings.min_ratio:
            impact = figure(attribute.covered.disparate_impact)
            found.append(
                Figure(f"Ratio by {name}", impact, f"lowest over highest{_without(attribute)}")
            )
    return found


def largest_gap(result: Assessment) -> Figure:
    """The largest of those gaps, or one that is undefined."""
    attributes, metrics = result.evaluation.attributes, result.settings.metrics

    def size(pair: tuple[str, Metric]) -> float:
        gap = attributes[pair[0]].covered.gaps[pair[1]]
        return math.inf if gap is None else gap

    return _gap(result, *max(product(attributes, metrics), key=size))


def _gap(result: Assessment, name: str, metric: Metric) -> Figure:
    settings, attribute = result.settings, result.evaluation.attributes[name]
    title = f"Gap by {name}" + f" in {METRIC_NAMES[metric]}" * (len(settings.metrics) > 1)
    if attribute.covered.gaps[metric] is None:
        return Figure(title, figure(None), "too few rows to compare the groups")
    aside = f"95% interval {span(attribute.covered.intervals[metric])}{_without(attribute)}"
    return Figure(title, figure(attribute.covered.gaps[metric], settings.max_gap), aside)


def _without(attribute: AttributeRates) -> str:
    return ", without its small groups" if attribute.without_small else ""


def holds_small_counts(result: Assessment) -> bool:
    """Whether a page must leave out its counts. Results of format 1 have small ones."""
    counts = [
        rate.rows
        for attribute in result.evaluation.attributes.values()
        for each in attribute.groups
        for rate in (each.true_positive_rate, each.false_positive_rate)
    ]
    for client in result.clients:
        counts += [client.rows, client.positive_labels or 0]
        counts.append((client.rows) - (client.positive_labels or 0))
        counts += [rows for groups in client.groups.values() for rows in groups.values()]
    return any(map(few, counts))


def selection(result: Assessment, name: str, *, counts: bool = True) -> Table:
    """Each group's rate of yeses, and its rate of the favourable answer over the highest's."""
    attribute, outside = result.evaluation.attributes[name], result.small_groups.get(name, [])
    rows = [
        [
            each.group + " (small)" * (each.group in outside),
            _tally(each.positive_rate, result) if counts else _NONE,
            _rate(each.positive_rate, counts),
            _NONE
            if each.impact_ratio is None
            else f"{each.impact_ratio:.3f}{_within(each.impact_interval)}",
        ]
        for each in attribute.groups
    ]
    if attribute.unknown is not None and counts:
        rows.append(["Unknown", counted(attribute.unknown), _NONE, _NONE])
    return Table(
        [name, "Rows" if result.settings.weight else "Yeses", "Rate", "Impact ratio"], rows
    )


def errors(name: str, attribute: AttributeRates, *, counts: bool = True) -> Table:
    """How often each group's answers are right, and how good its scores are."""
    scores = [each.scores for each in attribute.groups]
    calibration = [each.calibration_error if each else None for each in scores]
    columns = {
        name: [each.group for each in attribute.groups],
        "True positive": [_rate(each.true_positive_rate, counts) for each in attribute.groups],
        "False positive": [_rate(each.false_positive_rate, counts) for each in attribute.groups],
        "Accuracy ": [percent(each.accuracy.value) for each in attribute.groups],
    }
    if any(scores):
        columns["AUC "] = [figure(each.auc) if each else _NONE for each in scores]
    if any(each is not None for each in calibration):
        columns["Calibration error"] = [
            _NONE if each is None else figure(each) for each in calibration
        ]
    return Table([each.strip() for each in columns], list(zip(*columns.values(), strict=True)))


def gaps(result: Assessment, name: str) -> Table:
    """Every metric's gap, with and without any small groups."""
    attribute, settings = result.evaluation.attributes[name], result.settings
    whole = Gaps(attribute.gaps, attribute.intervals, attribute.disparate_impact)
    rows_named = (
        f"{result.evaluated_on.capitalize()} rows" if isinstance(result, Result) else "All groups"
    )
    columns = {"All groups" if attribute.without_small else rows_named: whole}
    if attribute.without_small:
        columns = {"Without small groups": attribute.without_small} | columns
    if isinstance(result, Result) and result.evaluated_on == "held-out":
        small = ", without small groups" * bool(attribute.without_small)
        columns[f"Training rows{small}"] = result.training.attributes[name].covered
    metrics = list(METRIC_NAMES if result.evaluation.accuracy.rows else settings.metrics)
    rows = [
        [
            f"Gap in {METRIC_NAMES[metric]}",
            *(
                figure(each.gaps[metric], settings.max_gap) + _within(each.intervals[metric])
                for each in columns.values()
            ),
        ]
        for metric in metrics
    ]
    rows.append(["Disparate impact", *(figure(each.disparate_impact) for each in columns.values())])
    marked = [
        at for at, each in enumerate(metrics) if each in settings.metrics and settings.max_gap < 1
    ]
    return Table([f"By {name}", *columns], rows, marked + [len(metrics)] * bool(settings.min_ratio))


def thresholds(result: Assessment, most: int | None = None) -> Table:
    """Other thresholds: all, or about so many, evenly spaced in the share that gets a yes."""
    in_use = result.threshold if isinstance(result, Audit) else 0.5
    shown = result.thresholds
    if most:
        nearest = {
            min(shown, key=lambda row: abs(row.positive_rate - step / most)).threshold
            for step in range(1, most)
        }
        best = wording.best_threshold(result)
        shown = [row for row in shown if row.threshold in {*nearest, in_use} or row is best]
    labelled, judged = bool(result.evaluation.accuracy.rows), isinstance(result, Audit)
    target, doubted = (
        result.settings.max_gap,
        any((row.bound or 0) > (row.gap or 0) + 1e-9 for row in shown),
    )

    def cells(row: Threshold) -> list[str]:
        return [
            f"{row.threshold:g}" if judged else f"{row.threshold:.3f}",
            percent(row.positive_rate),
            *map(percent, (row.accuracy, row.recall, row.precision) * labelled),
            figure(row.gap, target),
            figure(row.ratio),
            *[at_most(max(row.bound or 0, row.gap or 0))] * doubted,
            *[row.verdict or ""] * (judged and wording.has_target(result)),
        ]

    headings = ["Threshold", "Yes", *["Accuracy", "Recall", "Precision"] * labelled, "Gap", "Ratio"]
    return Table(
        headings + ["Worst case"] * doubted + ["Verdict"] * (judged and wording.has_target(result)),
        list(map(cells, shown)),
        [at for at, row in enumerate(shown) if row.threshold == in_use],
    )


def clients(result: Assessment, most: int | None = None) -> Table:
    """Each site's own figures, the widest gap first."""
    ranked = sorted(result.clients, key=lambda each: -(each.gap or 0))[:most]
    labelled, grouped = bool(result.evaluation.accuracy.rows), wording.has_groups(result)
    rows = [
        [
            each.name,
            f"{each.rows:,}" if each.rows else _NONE,
            *[_NONE if each.accuracy is None else percent(each.accuracy)] * labelled,
            *[_NONE if each.gap is None else figure(each.gap) + _within(each.gap_interval)]
            * grouped,
        ]
        for each in ranked
    ]
    headings = [wording.party(result).capitalize(), "Rows", *["Accuracy"] * labelled]
    return Table(headings + ["Own gap"] * grouped, rows)


def comparison(audit: Audit, other: Comparison) -> Table:
    """Two models on the same rows."""
    target, pair = audit.settings.max_gap, (audit, other)
    first, second = (
        {name: value for name, value, _ in performance(each.evaluation)} for each in pair
    )
    rows = [
        ["Verdict", *(each.verdict if wording.has_target(audit) else "no target" for each in pair)],
        ["Largest gap", *(figure(each.estimate, target) for each in pair)],
        ["Worst case", *(at_most(each.bound) for each in pair)],
        [
            "For new people",
            *(at_most(1 if each.new_bound is None else each.new_bound) for each in pair),
        ],
        ["Get a yes", *(_rate(each.evaluation.positive_rate) for each in pair)],
        *([name, first.get(name, _NONE), second.get(name, _NONE)] for name in first | second),
    ]
    for name in audit.evaluation.attributes:
        ratios = (each.evaluation.attributes[name].covered.disparate_impact for each in pair)
        rows.append([f"Disparate impact by {name}", *map(figure, ratios)])
    return Table(["", "The audited model", other.name], rows)


def difference(other: Comparison) -> str:
    """How the second model differs, row by row."""
    text = f"The two models answer {percent(other.changed.value)} of the rows differently."
    if other.accuracy_gain is None or other.gain_interval is None:
        return text
    low, high = (f"{100 * end:+.1f}" for end in other.gain_interval)
    return (
        f"{text} The second's accuracy differs by {100 * other.accuracy_gain:+.1f} points "
        f"(95% interval {low} to {high})."
    )


def drift(shifts: Sequence[Shift]) -> Table:
    """The audit's rows beside those of training."""

    def value(shift: Shift, number: float) -> str:
        if shift.kind == "feature":
            return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3g}"
        return percent(number) if shift.kind == "rate" else figure(number)

    rows = [
        [each.name, value(each, each.before), value(each, each.now), "shifted" * each.notable]
        for each in shifts
    ]
    marked = [at for at, each in enumerate(shifts) if each.notable]
    return Table(["", "At training", "Now", ""], rows, marked)


def _tally(rate: Rate, result: Assessment) -> str:
    if not rate.rows:
        return "none, or too few"
    return f"{rate.rows:,}" if result.settings.weight else f"{rate.count:,} of {rate.rows:,}"


def _rate(rate: Rate | None, interval: bool = True) -> str:
    if rate is None or rate.interval is None:
        return "undefined"
    low, high = (
        f"{100 * end:.0f}" if rate.interval[1] - rate.interval[0] > 0.05 else f"{100 * end:.1f}"
        for end in rate.interval
    )
    return percent(rate.value) + f" ({low} to {high})" * interval


def _within(interval: tuple[float, float] | None) -> str:
    return f" ({span(interval)})" if interval and interval[0] < interval[1] else ""
