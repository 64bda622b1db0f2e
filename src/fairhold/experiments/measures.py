"""A run's figures as one flat row, and their means over seeds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from fairhold.experiments.job import BEHAVE, Record
from fairhold.result import Evaluation

HEADLINE = {
    "accuracy": "Accuracy",
    "recall": "Recall",
    "precision": "Precision",
    "auc": "AUC",
    "gap": "Gap",
}
"""The figures that a sweep's tables show, with their headings."""
_OF_A_POSITIVE_CLASS = ("recall", "precision", "auc")

COLUMNS: dict[str, Any] = {
    "accuracy": pl.Float64,
    "gap": pl.Float64,
    "recall": pl.Float64,
    "precision": pl.Float64,
    "auc": pl.Float64,
    "evaluated_on": pl.String,
    "majority_accuracy": pl.Float64,
    "positive_rate": pl.Float64,
    "training_gap": pl.Float64,
    "training_ratio": pl.Float64,
    "estimate": pl.Float64,
    "bound": pl.Float64,
    "new_bound": pl.Float64,
    "verdict": pl.String,
    "rounds_taken": pl.Int64,
    "tolerated": pl.Int64,
    "honest_excluded": pl.Int64,
    "attackers_excluded": pl.Int64,
    "attack_success": pl.Float64,
    "model_sha256": pl.String,
    "error": pl.String,
}


def measure(record: Record) -> dict[str, Any]:
    """The values of `COLUMNS`, then the gap of each attribute if there are several."""
    if (result := record.result) is None:
        return dict.fromkeys(COLUMNS) | {"error": record.error}
    attacked = result.settings.attack != BEHAVE
    excluded = [attacked and client.attacker for client in result.clients if client.excluded]
    return {
        "accuracy": result.accuracy,
        "gap": _largest_gap(result.evaluation, result.settings.metrics),
        "recall": result.recall,
        "precision": result.precision,
        "auc": result.auc,
        "evaluated_on": result.evaluated_on,
        "majority_accuracy": result.evaluation.majority_accuracy,
        "positive_rate": _positive_rate(result.evaluation),
        "training_gap": _largest_gap(result.training, result.settings.metrics),
        "training_ratio": _least_ratio(result.training),
        "estimate": result.estimate,
        "bound": result.bound if result.gaps else None,
        "new_bound": result.new_bound,
        "verdict": result.verdict,
        "rounds_taken": result.rounds,
        "tolerated": result.tolerate,
        "honest_excluded": excluded.count(False),
        "attackers_excluded": excluded.count(True),
        "attack_success": result.attack_success,
        "model_sha256": record.model_sha256,
        "error": None,
    } | {f"gap:{name}": gap for name, gap in result.gaps.items() if len(result.gaps) > 1}


def tabulate(labels: Iterable[Mapping[str, Any]], records: Iterable[Record]) -> pl.DataFrame:
    """A row for each run: its labels, then its figures."""
    rows = [{**label, **measure(record)} for label, record in zip(labels, records, strict=True)]
    return pl.DataFrame(rows, schema_overrides=COLUMNS, infer_schema_length=None, strict=False)


def over_seeds(table: pl.DataFrame, by: Sequence[str], figures: Sequence[str]) -> pl.DataFrame:
    """For each figure, its mean and `<figure>_margin`: half of Student's 95% interval.

    Failed runs and undefined figures are left out. `runs` and `failed` count the former.
    """
    from scipy.special import stdtrit

    quantiles = pl.Series(stdtrit(np.arange(table.height + 1) - 1, 0.975)).fill_nan(None)
    columns = []
    for name in figures:
        figure = pl.col(name).cast(pl.Float64)
        quantile = figure.count().replace_strict(range(len(quantiles)), quantiles)
        margin = quantile * figure.std() / figure.count().sqrt()
        columns += [figure.mean(), margin.alias(f"{name}_margin")]
    counts = pl.col("error").null_count().alias("runs"), pl.col("error").count().alias("failed")
    return table.group_by(by, maintain_order=True).agg(*counts, *columns)


def headline(records: Iterable[Record]) -> dict[str, str]:
    """`HEADLINE`, without the figures of a positive class if no run has one."""
    if any(record.result and not record.result.evaluation.by_class for record in records):
        return HEADLINE
    return {name: text for name, text in HEADLINE.items() if name not in _OF_A_POSITIVE_CLASS}


def with_margin(row: Mapping[str, Any], figure: str, signed: bool = False) -> str:
    """A mean from `over_seeds` in words, such as "0.047 ± 0.003"."""
    mean, margin = row[figure], row[f"{figure}_margin"]
    if mean is None:
        return "undefined" if row["runs"] else "failed"
    return f"{mean:{'+z' if signed else 'z'}.3f}" + ("" if margin is None else f" ± {margin:.3f}")


def _largest_gap(evaluation: Evaluation, metrics: Iterable[str]) -> float | None:
    gaps = evaluation.gaps(metrics).values()
    return None if None in gaps else max((gap or 0.0 for gap in gaps), default=None)


def _least_ratio(evaluation: Evaluation) -> float | None:
    ratios = (each.disparate_impact for each in evaluation.attributes.values())
    return min((ratio for ratio in ratios if ratio is not None), default=None)


def _positive_rate(evaluation: Evaluation) -> float | None:
    if evaluation.by_class:
        return None
    if evaluation.positive_rate:  # A result of format 1 has only the groups' rates.
        return evaluation.positive_rate.value
    rates = [group.positive_rate for group in next(iter(evaluation.attributes.values())).groups]
    rows = sum(rate.rows for rate in rates)
    return sum(rate.count for rate in rates) / rows if rows else None
