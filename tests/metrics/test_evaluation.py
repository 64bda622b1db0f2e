import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from scipy.stats import binomtest

from fairhold.metrics.evaluation import count, evaluate
from fairhold.objectives.strata import Attribute, Strata


def one_attribute(groups):
    names = tuple("abcdefgh"[:groups])
    return Strata((Attribute("s", names, np.repeat(np.arange(groups), 2)),))


def evaluated(labels, predictions, groups, strata=None):
    strata = strata or one_attribute(max(groups) + 1)
    stratum = 2 * np.asarray(groups) + np.asarray(labels)
    return evaluate(*count(stratum, np.asarray(predictions), strata), strata)


@pytest.mark.parametrize("groups", [2, 3, 7])
def test_metrics_equal_fairlearns(groups):
    random = np.random.default_rng(groups)
    group = random.integers(groups, size=2000)
    labels = (random.random(2000) < 0.2 + 0.08 * group).astype(int)
    predictions = (random.random(2000) < 0.1 + 0.5 * labels + 0.04 * group).astype(int)

    evaluation = evaluated(labels, predictions, group)

    def theirs(metric):
        return pytest.approx(metric(labels, predictions, sensitive_features=group), abs=1e-12)

    ours = evaluation.attributes["s"]
    assert ours.gaps["spd"] == theirs(fairlearn.demographic_parity_difference)
    assert ours.gaps["equal-opportunity"] == theirs(fairlearn.equal_opportunity_difference)
    assert ours.gaps["equalized-odds"] == theirs(fairlearn.equalized_odds_difference)
    assert ours.disparate_impact == theirs(fairlearn.demographic_parity_ratio)
    assert evaluation.accuracy.value == np.mean(labels == predictions)


def test_a_group_with_no_positives_has_an_undefined_true_positive_rate():
    rates = evaluated([1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1]).attributes["s"]
    assert rates.gaps["spd"] == 0.5
    assert rates.groups[1].true_positive_rate.value is None
    assert rates.gaps["equal-opportunity"] is None
    assert rates.intervals["equal-opportunity"] is None


def test_one_group_alone_has_an_undefined_gap():
    rates = evaluated([1, 0], [1, 0], [0, 0], one_attribute(2)).attributes["s"]
    assert rates.gaps["spd"] is None


def test_an_intersection_shows_what_its_attributes_hide():
    strata = Strata(
        (
            Attribute("sex", ("f", "m"), np.repeat([0, 0, 1, 1], 2)),
            Attribute("race", ("x", "y"), np.repeat([0, 1, 0, 1], 2)),
            Attribute("both", tuple("abcd"), np.repeat([0, 1, 2, 3], 2)),
        )
    )
    attributes = evaluated([0] * 4, [1, 0, 0, 1], range(4), strata).attributes
    assert [each.gaps["spd"] for each in attributes.values()] == [0, 0, 1]


def test_three_groups_gap_is_highest_less_lowest():
    predictions = [int(row < positives) for positives in (2, 5, 8) for row in range(10)]
    rates = evaluated([0] * 30, predictions, np.repeat([0, 1, 2], 10)).attributes["s"]
    assert rates.gaps["spd"] == pytest.approx(0.6)


def test_small_and_large_groups_show_their_counts_and_scipys_intervals():
    rows, positives = np.array([5.0, 0, 5000, 0]), np.array([2.0, 0, 1000, 0])
    for group in evaluate(rows, positives, one_attribute(2)).attributes["s"].groups:
        rate = group.positive_rate
        assert rate.rows in (5, 5000)
        expected = binomtest(rate.count, rate.rows).proportion_ci(method="wilson")
        assert rate.interval == pytest.approx(tuple(expected))


def test_the_gaps_interval_is_newcombes_worked_example():
    rows, positives = np.array([70.0, 0, 80, 0]), np.array([56.0, 0, 48, 0])
    interval = evaluate(rows, positives, one_attribute(2)).attributes["s"].intervals["spd"]
    assert interval == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_the_gaps_interval_covers_the_true_gap():
    random, strata = np.random.default_rng(0), one_attribute(4)
    rows, true = np.array([40, 0, 300, 0, 1000, 0, 80, 0]), np.repeat([0.2, 0.25, 0.3, 0.22], 2)
    covered = 0
    for _ in range(300):
        low, high = (
            evaluate(rows, random.binomial(rows, true), strata).attributes["s"].intervals["spd"]
        )
        covered += low <= 0.1 <= high
    assert covered >= 0.93 * 300
