"""The tables of how each group is treated."""

from collections.abc import Sequence

from msgspec.structs import replace

from fairhold.report import wording
from fairhold.report.table import NONE, Table, rate_cell, within
from fairhold.report.wording import METRIC_NAMES, counted, figure, percent
from fairhold.result import Assessment, AttributeRates, Evaluation, Gaps, GroupRates, Rate, Result
from fairhold.settings import Metric

_TOO_FEW = "none, or too few"


def rates(result: Assessment, name: str, *, counts: bool = True) -> list[Table]:
    """The tables of one attribute's groups. Without `counts`, none tells a group's size."""
    if result.evaluation.by_class:
        return [_sizes(result, name), _rates_by_class(result, name), _gaps_by_class(result, name)]
    tables = [_selection(result, name, counts)]
    if result.evaluation.accuracy.rows:
        tables.append(_errors(name, result.evaluation.attributes[name], counts))
    return tables


def widest_class(evaluation: Evaluation, name: str, metrics: Sequence[Metric]) -> str | None:
    """Of more than two classes, the one with an attribute's largest gap, if any has a gap."""
    sizes = {
        answer: size
        for answer, each in evaluation.by_class.items()
        if (size := max(each.attributes[name].covered.gaps[metric] or 0 for metric in metrics))
    }
    return max(sizes, key=sizes.__getitem__, default=None)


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
    metrics, largest = (
        _known_metrics(result),
        "Largest gap" if result.evaluation.by_class else "Gap",
    )
    rows = [
        [
            f"{largest} in {METRIC_NAMES[metric]}",
            *(_gap(each, metric, result) for each in columns.values()),
        ]
        for metric in metrics
    ]
    if wording.has_favourable(result):
        impacts = (figure(each.disparate_impact) for each in columns.values())
        rows.append(["Disparate impact", *impacts])
    marked = [
        at for at, each in enumerate(metrics) if each in settings.metrics and settings.max_gap < 1
    ]
    return Table([f"By {name}", *columns], rows, marked + [len(metrics)] * bool(settings.min_ratio))


def _selection(result: Assessment, name: str, counts: bool) -> Table:
    """Each group's rate of yeses, and its rate of the favourable answer over the highest's."""
    attribute = result.evaluation.attributes[name]
    rows = [
        [
            _named(each, result, name),
            _tally(each.positive_rate, result) if counts else NONE,
            rate_cell(each.positive_rate, counts),
            _impact(each),
        ]
        for each in attribute.groups
    ]
    if attribute.unknown is not None and counts:
        rows.append(["Unknown", counted(attribute.unknown), NONE, NONE])
    headings = [name, "Rows" if result.settings.weight else "Yeses", "Rate", "Impact ratio"]
    bars = [each.positive_rate for each in attribute.groups]
    return Table(headings, rows, bars=bars if counts else [replace(b, interval=None) for b in bars])


def _errors(name: str, attribute: AttributeRates, counts: bool) -> Table:
    """How often each group's answers are right, and how good its scores are."""
    scores = [each.scores for each in attribute.groups]
    calibration = [each.calibration_error if each else None for each in scores]
    columns = {
        name: [each.group for each in attribute.groups],
        "True positive": [rate_cell(each.true_positive_rate, counts) for each in attribute.groups],
        "False positive": [
            rate_cell(each.false_positive_rate, counts) for each in attribute.groups
        ],
        "Accuracy ": [percent(each.accuracy.value) for each in attribute.groups],
    }
    if any(scores):
        columns["AUC "] = [figure(each.auc) if each else NONE for each in scores]
    if any(each is not None for each in calibration):
        columns["Calibration error"] = [
            NONE if each is None else figure(each) for each in calibration
        ]
    return Table([each.strip() for each in columns], list(zip(*columns.values(), strict=True)))


def _sizes(result: Assessment, name: str) -> Table:
    """Each group's rows and accuracy, over all of the classes."""
    attribute = result.evaluation.attributes[name]
    labelled, favoured = bool(result.evaluation.accuracy.rows), wording.has_favourable(result)
    rows = [
        [
            _named(each, result, name),
            f"{each.rows:,}" if each.rows else _TOO_FEW,
            *[rate_cell(each.accuracy)] * labelled,
            *[_impact(each)] * favoured,
        ]
        for each in attribute.groups
    ]
    rows.append(["Unknown", f"{attribute.unknown:,}", *[NONE] * (labelled + favoured)])
    return Table([name, "Rows", *["Accuracy"] * labelled, *["Impact ratio"] * favoured], rows)


def _rates_by_class(result: Assessment, name: str) -> Table:
    """Each group's rate of each answer, and how often that is right."""
    labelled = bool(result.evaluation.accuracy.rows)
    rows = [
        [
            answer,
            _named(each, result, name),
            rate_cell(each.positive_rate),
            *map(rate_cell, (each.true_positive_rate, each.false_positive_rate) * labelled),
        ]
        for answer, own in result.evaluation.by_class.items()
        for each in own.attributes[name].groups
    ]
    return Table(["Class", name, "Get it", *["Recall", "Get it wrongly"] * labelled], rows)


def _gaps_by_class(result: Assessment, name: str) -> Table:
    """Every metric's gap for each class, among the groups that the verdict covers."""
    evaluation, metrics = result.evaluation, _known_metrics(result)
    rows = [
        [answer, *(_gap(each.attributes[name].covered, metric, result) for metric in metrics)]
        for answer, each in evaluation.by_class.items()
    ]
    widest = widest_class(evaluation, name, result.settings.metrics)
    return Table(
        ["Class", *(f"Gap in {METRIC_NAMES[metric]}" for metric in metrics)],
        rows,
        [at for at, answer in enumerate(evaluation.by_class) if answer == widest],
    )


def _known_metrics(result: Assessment) -> list[Metric]:
    return list(METRIC_NAMES if result.evaluation.accuracy.rows else result.settings.metrics)


def _gap(gaps: Gaps, metric: Metric, result: Assessment) -> str:
    return figure(gaps.gaps[metric], result.settings.max_gap) + within(gaps.intervals[metric])


def _named(group: GroupRates, result: Assessment, name: str) -> str:
    return group.group + " (small)" * (group.group in result.small_groups.get(name, []))


def _impact(group: GroupRates) -> str:
    if group.impact_ratio is None:
        return NONE
    return figure(group.impact_ratio) + within(group.impact_interval)


def _tally(rate: Rate, result: Assessment) -> str:
    if not rate.rows:
        return _TOO_FEW
    return f"{rate.rows:,}" if result.settings.weight else f"{rate.count:,} of {rate.rows:,}"
