"""Every figure that is reported about a model, from one table of counts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import get_args

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.metrics import gaps
from fairhold.metrics.counts import DISTORTION, Counts
from fairhold.metrics.intervals import effective_rows, gap_interval, ratio_interval, wilson
from fairhold.metrics.scores import LEAST_TO_SHOW, Thresholds, score_quality
from fairhold.objectives.strata import BINARY, Attribute, Strata, by_label
from fairhold.result import (
    AttributeRates,
    Evaluation,
    Gaps,
    GroupRates,
    Interval,
    Rate,
    ScoreQuality,
    Threshold,
)
from fairhold.settings import MIN_ROWS, Metric


@dataclass(frozen=True)
class Reading:
    """What counts mean."""

    strata: Strata
    metrics: tuple[Metric, ...] = ("spd",)
    """The metrics that have the target."""
    favourable: int | None = 1
    """The answer that people want. Of more than two classes, none need be."""
    labelled: bool = True
    """Rows without labels are counted in the strata of the first label."""
    small_groups: Mapping[str, Collection[str]] = field(default_factory=dict)
    grid: Thresholds = field(default_factory=lambda: Thresholds(np.empty(0)))
    classes: Sequence[str] = ()
    """The classes' names, which only more than two need."""

    @cached_property
    def against_rest(self) -> "Reading":
        """What each of `Counts.against_rest` means."""
        if self.strata.classes == BINARY:
            return self
        attributes = tuple(
            Attribute(
                each.name,
                each.groups,
                self.strata.by_label(each.group_of_stratum)[:, 0].repeat(BINARY),
            )
            for each in self.strata.attributes
        )
        return replace(self, strata=Strata(attributes), favourable=1)

    def covered(self, attribute: Attribute) -> Floats:
        """A column with a 1 for each group that the verdict covers."""
        outside = self.small_groups.get(attribute.name, ())
        return np.array([group not in outside for group in attribute.groups], float)[:, None]

    def favoured(self, rates: Floats) -> Floats:
        """The rates of the favourable answer, from those of a yes."""
        return rates if self.favourable else 1 - rates


def evaluate(counts: Counts, reading: Reading) -> Evaluation:
    """Accuracy, and each attribute's rates and gaps, with their intervals."""
    if counts.classes > BINARY:
        return _of_many_classes(counts, reading)
    labels, everyone = reading.strata.labels, np.ones(len(reading.strata))
    known = everyone * reading.labelled
    flagged = ratio(counts.positives, counts.weight) * known
    return Evaluation(
        accuracy=_by_label(gaps.correct(counts.weight, counts.positives), known, counts),
        majority_accuracy=gaps.defined(gaps.majority_accuracy(counts.weight * known, BINARY)),
        attributes={
            attribute.name: _attribute_rates(counts, attribute, reading)
            for attribute in reading.strata.attributes
        },
        positive_rate=share(counts.positives, everyone, counts),
        label_rate=share(counts.weight * labels, known, counts),
        recall=_by_label(counts.positives, labels * known, counts),
        precision=_by_label(counts.weight * labels, flagged, counts),
        scores=_scores(counts, known, reading),
    )


def _of_many_classes(counts: Counts, reading: Reading) -> Evaluation:
    """Each class against the rest, and over them all the accuracy and the largest gaps."""
    strata, each_class = reading.strata, counts.against_rest(reading.strata)
    own = [evaluate(each, reading.against_rest) for each in each_class]
    known = np.ones(len(strata)) * reading.labelled
    correct, undefined = gaps.correct(counts.weight, counts.positives), Rate(0, 0, None, None)

    def over_classes(attribute: Attribute, two_way: Attribute) -> AttributeRates:
        favoured = own[reading.favourable or 0].attributes[attribute.name]
        groups = [
            GroupRates(
                group.group,
                Rate(0, group.rows, None, None),
                undefined,
                undefined,
                _by_label(correct, member * known, counts),
                *(
                    ()
                    if reading.favourable is None
                    else (group.impact_ratio, group.impact_interval)
                ),
            )
            for group, member in zip(favoured.groups, attribute.members, strict=True)
        ]
        return _compared(groups, each_class, two_way, reading)

    pairs = zip(strata.attributes, reading.against_rest.strata.attributes, strict=True)
    majority = gaps.majority_accuracy(counts.weight * known, strata.classes)
    return Evaluation(
        accuracy=_overall_accuracy(correct, known, counts),
        majority_accuracy=gaps.defined(majority),
        attributes={pair[0].name: over_classes(*pair) for pair in pairs},
        by_class=dict(zip(reading.classes, own, strict=True)),
        confusion=_confusion(counts, own, reading),
    )


def _overall_accuracy(correct: Floats, known: Floats, counts: Counts) -> Rate:
    """With what was regained, it is off by a small count at most."""
    near = DISTORTION * counts.rows.sum() >= MIN_ROWS - 1
    return (share if near else _by_label)(correct + counts.regained / len(correct), known, counts)


def _confusion(
    counts: Counts, own: Sequence[Evaluation], reading: Reading
) -> dict[str, list[float]]:
    answers = counts.positives.reshape(-1, counts.classes, counts.classes).sum(axis=0)
    shares = ratio(answers, answers.sum(axis=1, keepdims=True)).round(2)
    return {
        name: row
        for name, row, each in zip(reading.classes, shares.tolist(), own, strict=True)
        if each.recall and each.recall.value is not None and each.recall.rows >= LEAST_TO_SHOW
    }


def share(part: Floats, among: Floats, counts: Counts) -> Rate:
    """The share that `part` has of the weight, `among` the given share of each stratum."""
    weight, rows = among @ counts.weight, round(float(among @ counts.rows))
    if not weight:
        return Rate(0, 0, None, None)
    value = min(float(among @ part / weight), 1.0)
    low, high = wilson(np.asarray(value), effective_rows(weight, among @ counts.squares))
    return Rate(round(value * rows), rows, float(value), (float(low), float(high)))


def _by_label(part: Floats, among: Floats, counts: Counts) -> Rate:
    """A share that depends on the rows' labels, unless those have been blurred too far."""
    rate = share(part, among, counts)
    return rate if counts.labels_hold(among) else Rate(0, rate.rows, None, None)


def at_thresholds(counts: Counts, reading: Reading) -> list[Threshold]:
    """The main figures at each threshold of the grid."""
    weight, above = counts.weight, counts.above
    labels = reading.strata.labels
    known, outcomes_known = (
        1 if reading.labelled and counts.labels_hold(among) else np.nan
        for among in (np.ones(len(labels)), labels.astype(float))
    )
    undefined = np.full(len(above), np.nan)
    spreads, impacts = [undefined], [undefined]
    for attribute in reading.strata.attributes:
        covered = reading.covered(attribute)
        spreads += [
            gaps.spread(gaps.rates(weight, above, members * covered))
            for members in attribute.comparisons(*reading.metrics)
        ]
        favoured = reading.favoured(gaps.rates(weight, above, attribute.members * covered))
        impacts.append(_impact(favoured))
    columns = (
        ratio(above.sum(axis=1), weight.sum()),
        gaps.accuracies(weight, above) * known,
        ratio(above @ labels, weight @ labels, np.nan) * outcomes_known,
        ratio(above @ labels, above.sum(axis=1), np.nan) * outcomes_known,
        np.fmax.reduce(spreads),
        np.fmin.reduce(impacts),
    )
    return [
        Threshold(threshold, rate, *(None if np.isnan(each) else each for each in rest))
        for threshold, rate, *rest in np.column_stack([reading.grid.thresholds, *columns]).tolist()
    ]


def _attribute_rates(counts: Counts, attribute: Attribute, reading: Reading) -> AttributeRates:
    labels, correct = reading.strata.labels, gaps.correct(counts.weight, counts.positives)
    impacts = _impacts(counts, attribute, reading)
    groups = []
    for name, member, impact in zip(attribute.groups, attribute.members, impacts, strict=True):
        known = member * reading.labelled
        groups.append(
            GroupRates(
                name,
                share(counts.positives, member, counts),
                _by_label(counts.positives, known * labels, counts),
                _by_label(counts.positives, known * (1 - labels), counts),
                _by_label(correct, known, counts),
                *impact,
                _scores(counts, known, reading),
            )
        )
    return _compared(groups, [counts], attribute, reading)


def _compared(
    groups: list[GroupRates], each_class: Sequence[Counts], attribute: Attribute, reading: Reading
) -> AttributeRates:
    """The groups with their gaps, from each counted class against the rest."""
    covered = reading.covered(attribute)
    whole = _gaps(each_class, attribute, np.ones_like(covered), reading)
    return AttributeRates(
        groups,
        whole.gaps,
        whole.intervals,
        whole.disparate_impact,
        unknown=round(each_class[0].rows[attribute.group_of_stratum < 0].sum()),
        without_small=None if covered.all() else _gaps(each_class, attribute, covered, reading),
    )


def _gaps(
    each_class: Sequence[Counts], attribute: Attribute, chosen: Floats, reading: Reading
) -> Gaps:
    held = (attribute.members @ each_class[0].weight > 0) & chosen.any(axis=1)
    by_metric: dict[str, float | None] = dict.fromkeys(get_args(Metric))
    intervals: dict[str, Interval | None] = dict.fromkeys(by_metric)
    metrics: tuple[Metric, ...] = get_args(Metric) if reading.labelled else ("spd",)
    for metric in metrics:
        comparisons = [members[held] for members in attribute.comparisons(metric)]
        tables = list(product(each_class, comparisons))
        compared = [rates_and_rows(*each) for each in tables]
        sound = metric == "spd" or all(
            all(map(counts.labels_hold, members))
            for counts, members in tables
            if counts.relabelled.any()
        )
        if sound and held.sum() > 1 and all(rows.all() for _, rows in compared):
            by_metric[metric] = max(float(np.ptp(rate)) for rate, _ in compared)
            intervals[metric] = gap_interval(compared)
    if reading.favourable is None:
        return Gaps(by_metric, intervals, None)
    counts = each_class[reading.favourable if len(each_class) > 1 else 0]
    rates = gaps.rates(counts.weight, counts.positives, attribute.members)
    impact = _impact(reading.against_rest.favoured(rates)[held])
    return Gaps(by_metric, intervals, gaps.defined(float(impact)))


def rates_and_rows(counts: Counts, members: Floats) -> tuple[Floats, Floats]:
    """Each group's share of predicted positives, and its effective number of rows."""
    rows = effective_rows(members @ counts.weight, members @ counts.squares)
    return gaps.rates(counts.weight, counts.positives, members), rows


def _impact(favoured: Floats) -> Floats:
    """The lowest over the highest along the last axis, NaN aside. NaN if fewer than two remain."""
    low, high = (each.reduce(favoured, axis=-1, initial=np.nan) for each in (np.fmin, np.fmax))
    return np.where((~np.isnan(favoured)).sum(axis=-1) > 1, ratio(low, high, np.nan), np.nan)


def _impacts(
    counts: Counts, attribute: Attribute, reading: Reading
) -> list[tuple[float | None, Interval | None]]:
    """Each group against the highest that the verdict covers, so a handful sets no standard."""
    rates, rows = rates_and_rows(counts, attribute.members)
    favoured = np.nan_to_num(reading.favoured(rates))
    candidates = favoured * reading.covered(attribute)[:, 0]
    if not favoured.any():
        return [(None, None)] * len(rows)
    base = int((candidates if candidates.any() else favoured).argmax())
    table = np.column_stack([favoured / favoured[base], *ratio_interval(favoured, rows, base)])
    return [
        (value, (low, high)) if held else (None, None)
        for (value, low, high), held in zip(table.tolist(), rows > 0, strict=True)
    ]


def _scores(counts: Counts, among: Floats, reading: Reading) -> ScoreQuality | None:
    if not len(counts.above) or not counts.labels_hold(among * reading.strata.labels):
        return None
    held = np.flatnonzero(by_label(among, BINARY).any(axis=1))  # one group's, of perhaps hundreds
    weight, above = (
        (by_label(each, BINARY)[..., held, :] * by_label(among, BINARY)[held]).sum(axis=-2)
        for each in (counts.weight, counts.above)
    )
    return score_quality(weight, above, float(among @ counts.rows), reading.grid)
