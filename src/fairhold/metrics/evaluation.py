"""Every figure that is reported about a model, from one table of counts."""

from typing import get_args

import numpy as np

from fairhold.arrays import Floats, Ints, ratio
from fairhold.metrics import gaps
from fairhold.metrics.intervals import gap_interval, wilson
from fairhold.objectives.strata import Attribute, Strata
from fairhold.result import AttributeRates, Evaluation, GroupRates, Rate
from fairhold.settings import Metric


def count(stratum: Ints, predicted: Ints, strata: Strata) -> tuple[Floats, Floats]:
    """Each stratum's rows and predicted positives, from each row's stratum and 0/1 prediction."""
    rows = np.bincount(stratum, minlength=len(strata)).astype(float)
    return rows, np.bincount(stratum, weights=predicted, minlength=len(strata)).astype(float)


def evaluate(rows: Floats, positives: Floats, strata: Strata) -> Evaluation:
    """Accuracy, and each attribute's rates and gaps, with their intervals."""
    return Evaluation(
        accuracy=_rate(gaps.correct(rows, positives).sum(), rows.sum()),
        majority_accuracy=gaps.defined(gaps.majority_accuracy(rows)),
        attributes={
            attribute.name: _attribute_rates(rows, positives, attribute, strata.labels)
            for attribute in strata.attributes
        },
    )


def _attribute_rates(
    rows: Floats, positives: Floats, attribute: Attribute, labels: Ints
) -> AttributeRates:
    correct = gaps.correct(rows, positives)
    groups = [
        GroupRates(
            group=name,
            positive_rate=_rate(member @ positives, member @ rows),
            true_positive_rate=_rate(member * labels @ positives, member * labels @ rows),
            false_positive_rate=_rate(
                member * (1 - labels) @ positives, member * (1 - labels) @ rows
            ),
            accuracy=_rate(member @ correct, member @ rows),
        )
        for name, member in zip(attribute.groups, attribute.members, strict=True)
    ]
    compared = {metric: attribute.comparisons(metric) for metric in get_args(Metric)}
    by_metric = {
        metric: gaps.defined(gaps.largest_gap(rows, positives, comparisons))
        for metric, comparisons in compared.items()
    }
    selected = gaps.rates(rows, positives, gaps.present(rows, attribute.members))
    impact = ratio(selected.min(), selected.max(), np.nan) if len(selected) > 1 else np.nan
    return AttributeRates(
        groups=groups,
        gaps=by_metric,
        intervals={
            metric: None if gap is None else gap_interval(rows, positives, compared[metric])
            for metric, gap in by_metric.items()
        },
        disparate_impact=gaps.defined(float(impact)),
    )


def _rate(count: float, rows: float) -> Rate:
    if not rows:
        return Rate(0, 0, None, None)
    low, high = wilson(np.asarray(count), np.asarray(rows))
    return Rate(round(count), round(rows), float(count / rows), (float(low), float(high)))
