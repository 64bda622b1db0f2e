"""The tables that the terminal, the report and the model card share."""

import math
from collections.abc import Sequence
from itertools import product
from statistics import fmean
from typing import NamedTuple

from fairhold.metrics.disclosure import few
from fairhold.report import classes, groups, wording
from fairhold.report.table import NONE, Table, rate_cell, within
from fairhold.report.wording import METRIC_NAMES, at_most, figure, percent, span
from fairhold.result import (
    Assessment,
    AttributeRates,
    Audit,
    Comparison,
    Evaluation,
    Shift,
    Threshold,
)
from fairhold.settings import Metric


class Figure(NamedTuple):
    """One number with its name, and what to read it against."""

    name: str
    value: str
    aside: str = ""


def performance(evaluation: Evaluation) -> list[Figure]:
    """Accuracy and its companions, as far as they are known."""
    found = []
    if evaluation.accuracy.value is not None:
        constant = f"{wording.constant_answer(evaluation)}: {percent(evaluation.majority_accuracy)}"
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
    if (recalls := classes.recalls(evaluation)) and len(recalls) == len(evaluation.by_class):
        lowest, mean = min(recalls, key=recalls.__getitem__), fmean(recalls.values())
        found += [
            Figure("Mean recall", percent(mean), "with every class weighed alike"),
            Figure("Lowest recall", percent(recalls[lowest]), f"for “{lowest}”"),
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
    if widest := groups.widest_class(result.evaluation, name, (metric,)):
        aside = f"widest for “{widest}”, {aside}"
    return Figure(title, figure(attribute.covered.gaps[metric], settings.max_gap), aside)


def _without(attribute: AttributeRates) -> str:
    return ", without its small groups" if attribute.without_small else ""


def may_show_counts(result: Assessment) -> bool:
    """A result with a date has had its counts protected, or was asked for exact. One of format 1
    has neither, and may hold small counts."""
    return result.date is not None or not _holds_small_counts(result)


def _holds_small_counts(result: Assessment) -> bool:
    counts = [
        rate.rows
        for attribute in result.evaluation.attributes.values()
        for each in attribute.groups
        for rate in (each.true_positive_rate, each.false_positive_rate)
    ]
    for client in result.clients:
        counts += [client.rows, client.positive_labels or 0]
        counts.append((client.rows) - (client.positive_labels or 0))
        counts += [rows for each in client.groups.values() for rows in each.values()]
    return any(map(few, counts))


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
            f"{each.rows:,}" if each.rows else NONE,
            *[NONE if each.accuracy is None else percent(each.accuracy)] * labelled,
            *[NONE if each.gap is None else figure(each.gap) + within(each.gap_interval)] * grouped,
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
    answers = [wording.by_answer(each.evaluation) for each in pair]
    rows = [
        ["Verdict", *(each.verdict if wording.has_target(audit) else "no target" for each in pair)],
        ["Largest gap", *(figure(each.estimate, target) for each in pair)],
        ["Worst case", *(at_most(each.bound) for each in pair)],
        [
            "For new people",
            *(at_most(1 if each.new_bound is None else each.new_bound) for each in pair),
        ],
        *(
            [f"Get {answer}", rate_cell(own.positive_rate), rate_cell(others.positive_rate)]
            for (answer, own), others in zip(answers[0].items(), answers[1].values(), strict=True)
        ),
        *([name, first.get(name, NONE), second.get(name, NONE)] for name in first | second),
    ]
    for name in audit.evaluation.attributes if wording.has_favourable(audit) else ():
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
