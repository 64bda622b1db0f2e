"""Audits of a column of scores, against fairlearn and scikit-learn on the pooled rows."""

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve

from fairhold import InputError
from fairhold.auditing.local import audit_scores

USUAL = {"score": "score", "sensitive": ["sex", "band"], "label": "y"}


def applicants(rows=6000, seed=0):
    random = np.random.default_rng(seed)
    sex, band = random.integers(2, size=rows), random.integers(3, size=rows)
    chance = 1 / (1 + np.exp(1.5 - 0.6 * sex - 0.2 * band - random.normal(0, 1.5, rows)))
    return pl.DataFrame(
        {
            "site": random.choice(list("vwxyz"), rows),
            "sex": np.array(["F", "M"])[sex],
            "band": np.array(["low", "mid", "top"])[band],
            "score": chance**1.3,
            "rival": np.clip(chance + random.normal(0, 0.1, rows), 0, 1),
            "y": (random.random(rows) < chance).astype(int),
            "w": random.lognormal(size=rows),
        }
    )


ROWS = applicants()
SITES = {name: rows for (name,), rows in ROWS.partition_by("site", as_dict=True).items()}
Y, SCORE = ROWS["y"].to_numpy(), ROWS["score"].to_numpy()


@pytest.mark.parametrize("weight", [None, "w"])
def test_every_figure_is_that_of_the_pooled_rows(weight):
    audit = audit_scores(SITES, **USUAL, threshold=0.3141, intersections=True, weight=weight)
    yes, weights = SCORE >= 0.3141, np.ones(len(Y)) if weight is None else ROWS[weight].to_numpy()
    ours = audit.evaluation
    for rate, theirs in [
        (ours.accuracy, sklearn.accuracy_score),
        (ours.recall, sklearn.recall_score),
        (ours.precision, sklearn.precision_score),
    ]:
        assert rate.value == pytest.approx(theirs(Y, yes, sample_weight=weights))
    for name, attribute in ours.attributes.items():
        groups = (
            ROWS.select(pl.concat_str(name.split(" & "), separator=" & ")).to_series().to_numpy()
        )
        given = {"sensitive_features": groups, "sample_weight": weights}
        assert audit.gaps[name] == pytest.approx(
            fairlearn.demographic_parity_difference(Y, yes, **given)
        )
        assert attribute.gaps["equalized-odds"] == pytest.approx(
            fairlearn.equalized_odds_difference(Y, yes, **given)
        )
        assert attribute.disparate_impact == pytest.approx(
            fairlearn.demographic_parity_ratio(Y, yes, **given)
        )
        for each in attribute.groups:
            its = groups == each.group
            auc = sklearn.roc_auc_score(Y[its], SCORE[its], sample_weight=weights[its])
            assert abs(each.scores.auc - auc) <= each.scores.auc_error < 0.01
            assert each.positive_rate.rows == its.sum()
    assert audit.estimate == pytest.approx(max(audit.gaps.values()))
    assert audit.estimate < audit.bound < audit.new_bound


def test_calibration_is_scikit_learns_to_within_half_a_bin():
    audit = audit_scores(SITES, **USUAL)
    found, stated = calibration_curve(Y, SCORE, n_bins=10)
    expected = np.column_stack([stated, found])
    assert audit.evaluation.scores.calibration == pytest.approx(expected, abs=audit.bin_width / 2)
    error = np.histogram(SCORE, 10, (0, 1))[0] @ np.abs(found - stated) / len(Y)
    assert audit.evaluation.scores.calibration_error == pytest.approx(
        error, abs=audit.bin_width / 2
    )


def test_each_thresholds_row_is_the_audit_at_that_threshold():
    rows = {row.threshold: row for row in audit_scores(SITES, **USUAL, max_gap=0.1).thresholds}
    verdicts = set()
    for threshold in (0.003, 0.2, 0.5, 0.62, 0.9):
        alone, row = audit_scores(SITES, **USUAL, max_gap=0.1, threshold=threshold), rows[threshold]
        assert (row.gap, row.bound) == pytest.approx((alone.estimate, alone.bound))
        assert (row.accuracy, row.verdict) == (alone.evaluation.accuracy.value, alone.verdict)
        verdicts.add(row.verdict)
    assert {"certified", "missed"} <= verdicts


def test_one_table_with_a_client_column_is_its_sites():
    apart, together = (
        audit_scores(SITES, **USUAL),
        audit_scores(ROWS, **USUAL, client_column="site"),
    )
    assert (apart.evaluation, apart.bound) == (together.evaluation, together.bound)
    for site in together.clients:
        rows = SITES[site.name]
        yes = rows["score"] >= 0.5
        assert site.accuracy == pytest.approx((yes == rows["y"]).mean(), abs=1e-3)
        gaps = (
            fairlearn.demographic_parity_difference(yes, yes, sensitive_features=rows[each])
            for each in USUAL["sensitive"]
        )
        assert site.gap == pytest.approx(max(gaps), abs=1e-3)


def test_parity_needs_no_labels_and_nothing_is_made_up_for_them():
    audit = audit_scores(SITES, score="score", sensitive="sex")
    assert audit.bound == audit_scores(SITES, **USUAL | {"sensitive": "sex"}).bound
    evaluation = audit.evaluation
    assert evaluation.accuracy.value is evaluation.precision.value is evaluation.scores is None
    assert evaluation.attributes["sex"].groups[0].false_positive_rate.value is None
    assert {row.accuracy for row in audit.thresholds} == {None}


def test_rows_without_a_label_cannot_hide_a_gap():
    # Only those who got a loan have an outcome, and among them there is no gap.
    rows = ROWS.with_columns(y=pl.when(pl.col("score") >= 0.3).then("y"))
    audit = audit_scores(rows, **USUAL, threshold=0.3)
    assert max(audit.gaps.values()) == 0
    assert audit.verdict == "missed"
    assert audit.unlabelled.parity_gap == audit.estimate > 0.1
    assert {row.verdict for row in audit.thresholds if 0.2 < row.threshold <= 0.3} == {"missed"}


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (pl.col("score") >= 0.5, {}),
        (pl.when(pl.col("score") >= 0.5).then(pl.lit("Yes")).otherwise(pl.lit("no")), {}),
        (
            pl.when(pl.col("score") >= 0.5).then(pl.lit("lend")).otherwise(pl.lit("refuse")),
            {"positive": "lend"},
        ),
        (300 + 550 * pl.col("score"), {"threshold": 575}),
    ],
)
def test_decisions_and_other_scales_give_the_same_gaps(column, options):
    audit = audit_scores(ROWS.with_columns(score=column), score="score", sensitive="sex", **options)
    assert audit.gaps == audit_scores(ROWS, score="score", sensitive="sex").gaps
    assert bool(audit.thresholds) == ("threshold" in options)


def test_a_second_model_has_the_figures_of_its_own_audit():
    other = audit_scores(SITES, **USUAL, compare="rival").comparison
    alone = audit_scores(SITES, **USUAL | {"score": "rival"})
    assert (other.evaluation, other.bound, other.verdict) == (
        alone.evaluation,
        alone.bound,
        alone.verdict,
    )
    first, second = SCORE >= 0.5, ROWS["rival"].to_numpy() >= 0.5
    assert other.changed.value == pytest.approx(np.mean(first != second))
    assert other.accuracy_gain == pytest.approx(np.mean(second == Y) - np.mean(first == Y))


def test_a_floor_on_the_ratio_is_on_the_favourable_answer():
    options = USUAL | {"sensitive": "sex", "threshold": 0.8, "max_gap": 1, "min_ratio": 0.8}
    assert audit_scores(SITES, **options).verdict == "missed"
    assert audit_scores(SITES, **options, favourable="0").verdict == "certified"


def test_a_column_with_no_group_in_it_is_refused():
    with pytest.raises(InputError, match="No row is in any group by 'sex'"):
        audit_scores(ROWS.with_columns(sex=pl.lit(None, str)), **USUAL)


def test_too_few_rows_are_never_certified():
    audit = audit_scores(ROWS.head(40), **USUAL)
    assert (audit.verdict, audit.estimate, audit.bound) == ("unverified", None, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"score": "w"}, "--threshold"),
        ({"score": "scoer"}, "Did you mean 'score'"),
        ({"score": "band"}, "'band'"),
        ({"sensitive": []}, "--sensitive"),
        ({"label": None, "metric": "equalized-odds"}, "needs labels"),
        ({"tolerate": 3}, "at least 7"),
        ({"trust": "nobody"}, "not one of the sites"),
        ({"favourable": "maybe"}, "no answer 'maybe'"),
        ({"threshold": float("nan")}, "finite"),
        ({"rounds": 3}, "no option of an audit"),
        ({"out": "report.pdf"}, "must end in"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        audit_scores(SITES, **USUAL | changes)


def test_a_threshold_for_scores_is_not_applied_to_the_decisions_beside_them():
    rows = ROWS.with_columns(score=850 * pl.col("score"), rival=(pl.col("score") >= 0.5).cast(int))
    audit = audit_scores(rows, **USUAL, threshold=425, compare="rival")
    assert audit.comparison.changed.count == 0
