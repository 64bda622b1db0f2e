"""Honest tables that are unlike Adult, beside scikit-learn's fit on the pooled rows."""

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_difference
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fairhold.data.sites import sites_from_frame
from fairhold.settings import Settings
from fairhold.simulation import simulate


def table(sizes, seed=0, *, width=6, strength=2.0, intercept=-1.0, shift=0.3, shares=(1, 1)):
    random, rows = np.random.default_rng(seed), sum(sizes)
    group = random.choice(len(shares), rows, p=np.divide(shares, sum(shares)))
    x = random.normal(size=(rows, width))
    x[:, 0] += shift * np.where(group, 1, -1)
    y = random.random(rows) < expit(x.sum(axis=1) * strength / width**0.5 + intercept)
    return pl.DataFrame(x.round(3), schema=[f"x{j}a" for j in range(width)]).with_columns(
        group=pl.Series([f"g{each}" for each in group]),
        site=pl.Series([f"s{each}" for each in np.repeat(range(len(sizes)), sizes)]),
        y=pl.Series(y.astype(int)),
    )


def fit(rows, **changes):
    usual = {"label": "y", "sensitive": ("group",), "client_column": "site", "model": "logistic"}
    sites = sites_from_frame(rows, Settings(**usual | {"holdout": 0} | changes))
    return simulate(sites.settings, sites=sites)


def both(run, rows, fresh):
    """Our answers on fresh rows, scikit-learn's, and the labels."""
    x = pl.col("^x.*$")
    peer = LogisticRegression().fit(rows.select(x).to_numpy(), rows["y"].to_numpy())
    labels = fresh["y"].to_numpy() == 1
    return run.model.logits(fresh) >= 0, peer.predict(fresh.select(x).to_numpy()) == 1, labels


def test_a_rare_outcome_is_found():
    kind = {"strength": 6, "intercept": -16}
    rows = table([3000] * 10, **kind)
    ours, peers, labels = both(fit(rows), rows, table([100_000], 1, **kind))
    assert labels.mean() < 0.01
    assert ours[labels].mean() >= peers[labels].mean() - 0.05
    assert (ours != labels).mean() <= 1.05 * (peers != labels).mean()


def test_a_wide_table_converges():
    kind = {"width": 400, "strength": 4}
    rows = table([600, 600], **kind)
    ours, peers, labels = both(fit(rows), rows, table([5000], 1, **kind))
    assert (ours == labels).mean() >= (peers == labels).mean() - 0.01


SMALL = {"shift": 0, "strength": 3, "shares": (60, 20, 12, 6, 1, 0.4, 0.15, 0.1)}


def test_small_groups_are_named_and_do_not_bend_the_model():
    rows = table([800] * 10, **SMALL)
    run = fit(rows)
    ours, peers, labels = both(run, rows, table([20_000], 1, **SMALL))
    assert (ours == labels).mean() >= (peers == labels).mean() - 0.01
    assert run.result.small_groups == {"group": ["g5", "g6", "g7"]}


def test_the_order_of_rows_and_the_names_of_sites_hardly_matter():
    rows = table([300] * 5, shares=(70, 27, 2, 1))
    other = rows.sample(fraction=1, shuffle=True, seed=1).with_columns(
        pl.col("site").replace({"s0": "z", "s3": "a"})
    )
    first, second = (fit(each).model.logits(rows) >= 0 for each in (rows, other))
    assert (first != second).mean() < 0.02


def test_a_large_site_with_another_prevalence_is_not_beaten_by_the_constant_model():
    people = table([60_000])
    yes, no = people.filter(y=1), people.filter(y=0)
    parts = [(yes[:360], no[:8640]), (yes[400:600], no[9000:9300]), (yes[600:800], no[9300:9600])]
    rows = pl.concat(pl.concat(p).with_columns(site=pl.lit(f"s{i}")) for i, p in enumerate(parts))
    wary, trusting = fit(rows).result, fit(rows, trust=("s0",)).result
    assert wary.accuracy > wary.evaluation.majority_accuracy
    assert trusting.accuracy >= wary.accuracy
    assert not any(client.excluded for client in wary.clients)


def test_a_site_whose_label_is_reversed_is_excluded_and_told_so():
    reverse = pl.when(pl.col("site") == "s0").then(1 - pl.col("y")).otherwise("y").alias("y")
    result = fit(table([1200] * 9, strength=1.5, intercept=-3).with_columns(reverse)).result
    assert [client.name for client in result.clients if client.excluded] == ["s0"]
    assert "reversed" in result.clients[0].reason


def test_a_gap_that_lies_on_the_best_feature_is_closed():
    result = fit(table([2500] * 4, width=2, shift=1.0, intercept=0), tolerate=0).result
    assert result.bound <= 0.05
    assert result.accuracy > 0.65


def test_where_no_feature_helps_the_model_is_the_constant_one():
    run = fit(table([300] * 5, strength=0))
    assert not run.model.parameters[:-1].any()
    assert (run.result.bound, run.result.verdict) == (0, "certified")


def test_too_few_rows_meet_the_target_but_cannot_speak_for_new_people():
    result = fit(table([100] * 3, shift=0.8), tolerate=0).result
    assert result.bound <= 0.05 < result.new_bound
    assert result.verdict == "unverified"


def test_a_certificate_holds_for_new_people_though_the_gap_was_fitted():
    kind = {"width": 60, "shift": 1.5}
    fresh, over = table([60_000], 99, **kind), []
    groups = fresh["group"].to_numpy() == "g1"
    for seed in range(12):
        run = fit(table([3000] * 3, seed, **kind), tolerate=0)
        yes = run.model.logits(fresh) >= 0
        if run.result.verdict == "certified":
            over.append(abs(yes[groups].mean() - yes[~groups].mean()) > 0.05)
    assert len(over) >= 9
    assert np.mean(over) <= 0.1


def test_row_weights_reach_the_loss_the_gap_and_the_bound():
    rows = table([2000] * 4, shift=0)
    heavy = (pl.col("group") == "g1") == (pl.col("x0a") > 0)
    rows = rows.with_columns(w=pl.when(heavy).then(900.0).otherwise(100.0))

    def weighted_gap(run):
        yes, groups = run.model.logits(rows) >= 0, rows["group"].to_numpy()
        return demographic_parity_difference(
            yes, yes, sensitive_features=groups, sample_weight=rows["w"].to_numpy()
        )

    weighted = fit(rows, weight="w", tolerate=0)
    assert weighted.result.bound == pytest.approx(weighted_gap(weighted))
    assert weighted.result.bound <= 0.05 < weighted_gap(fit(rows.drop("w"), tolerate=0))
    assert fit(rows, weight="w").result.bound <= 0.05


def test_with_no_target_the_fit_is_scikit_learns():
    rows = table([1500] * 3).with_columns(w=(1 + 3 * (pl.col("x1a") > 0) * pl.col("y")) * 1.0)
    x = rows.select(pl.col("^x.*$")).to_numpy()
    peer = LogisticRegression().fit(x, rows["y"].to_numpy(), sample_weight=rows["w"].to_numpy())
    ours = fit(rows, weight="w", max_gap=1, tolerate=0).model.logits(rows)
    assert np.std(ours - peer.decision_function(x)) < 0.03
