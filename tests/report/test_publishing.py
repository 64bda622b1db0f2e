"""A run's figures are those of its rows, and what is published holds no small count."""

import numpy as np
import polars as pl
import pytest
from clinics import patients, sites_of, train_on
from msgspec.structs import replace
from sklearn import metrics

from fairhold.report import figures

ROW = pl.int_range(pl.len())


@pytest.mark.parametrize("weighted", [False, True])
def test_a_runs_figures_are_scikit_learns_on_its_held_out_rows(weighted):
    rows = patients().with_columns(w=0.5 + ROW % 3)
    changes = {"weight": "w"} if weighted else {"drop": ("w",)}
    run = train_on(rows, **changes)
    rows, result = rows.filter(sites_of(rows, **changes).held_out), run.result
    ill, scores = (rows["ill"] == "yes").to_numpy(), run.model.scores(rows)
    given = {"sample_weight": rows["w"].to_numpy() if weighted else None}
    assert result.evaluation.rows == len(rows)
    assert result.recall == pytest.approx(metrics.recall_score(ill, scores >= 0.5, **given))
    assert result.precision == pytest.approx(metrics.precision_score(ill, scores >= 0.5, **given))
    auc = metrics.roc_auc_score(ill, scores, **given)
    assert abs(result.auc - auc) <= result.evaluation.scores.auc_error < 0.01
    for row in result.thresholds:
        expected = metrics.accuracy_score(ill, scores >= row.threshold, **given)
        assert row.accuracy == pytest.approx(expected)


def test_a_small_stratum_at_one_client_cannot_be_found_by_subtraction():
    rare = (pl.col("site") == "east") & (pl.col("sex") == "F")
    rows = patients().filter(~rare | (rare.cum_sum() <= 3))
    result = train_on(rows, holdout=0).result
    shown = [client for client in result.clients if client.groups]
    assert len(shown) == 2
    assert "east" not in [client.name for client in shown]
    women = result.training.attributes["sex"].groups[0].positive_rate.rows
    assert women == (rows["sex"] == "F").sum()
    assert women - sum(client.groups["sex"]["F"] for client in shown) >= 5
    exact = train_on(rows, holdout=0, protect=False).result
    assert not figures.may_show_counts(replace(exact, date=None))


@pytest.mark.parametrize("group", ["X", None])
def test_a_small_pooled_stratum_is_in_no_count_and_no_difference(group):
    rows = patients().with_columns(sex=pl.when(ROW >= 3).then("sex").otherwise(pl.lit(group, str)))
    result = train_on(rows, holdout=0).result
    rates = result.training.attributes["sex"]
    strata = np.array(
        [[g.true_positive_rate.rows, g.false_positive_rate.rows] for g in rates.groups]
    )
    assert not ((strata > 0) & (strata < 5)).any()
    assert strata.sum() == result.training.rows == sum(each.rows for each in result.clients)
    assert strata[:, 0].sum() == result.training.label_rate.count
    assert figures.may_show_counts(replace(result, date=None))
