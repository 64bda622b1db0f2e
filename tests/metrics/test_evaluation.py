import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from scipy.stats import binomtest

from fairhold.metrics.counts import Counts
from fairhold.metrics.evaluation import Reading
from fairhold.metrics.evaluation import evaluate as evaluate_counts
from fairhold.metrics.intervals import paired_interval, ratio_interval
from fairhold.objectives.strata import Attribute, Strata


def one_attribute(groups):
    names = tuple("abcdefgh"[:groups])
    return Strata((Attribute("s", names, np.repeat(np.arange(groups), 2)),))


def evaluate(rows, positives, strata, **reading):
    return evaluate_counts(Counts.of(rows, positives), Reading(strata, **reading))


def evaluated(labels, predictions, groups, strata=None):
    strata = strata or one_attribute(max(groups) + 1)
    stratum = 2 * np.asarray(groups) + np.asarray(labels)
    counts = (np.bincount(stratum, each, len(strata)) for each in (None, predictions))
    return evaluate(*counts, strata)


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


def test_the_ratio_is_taken_on_the_favourable_answer():
    rows, positives = np.array([1000.0, 0, 1000, 0]), np.array([3.0, 0, 36, 0])
    rates = evaluate(rows, positives, one_attribute(2), favourable=0).attributes["s"]
    assert rates.disparate_impact == pytest.approx(964 / 997)
    assert [each.impact_ratio for each in rates.groups] == pytest.approx([1, 964 / 997])


def test_a_small_group_sets_no_standard_and_has_gaps_of_its_own():
    rows, positives = np.array([100.0, 0, 100, 0, 10, 0]), np.array([20.0, 0, 25, 0, 9, 0])
    rates = evaluate(rows, positives, one_attribute(3), small_groups={"s": ["c"]}).attributes["s"]
    assert (rates.gaps["spd"], rates.covered.gaps["spd"]) == pytest.approx((0.7, 0.05))
    assert [each.impact_ratio for each in rates.groups] == pytest.approx([0.8, 1, 3.6])


def test_weights_widen_an_interval_to_kishs_size():
    weights = np.array([1.0] * 90 + [10] * 10)
    sums = [100, weights[::2].sum(), weights.sum(), (weights**2).sum()]
    counts = Counts.of(*(np.array([each, 0.0]) for each in sums))
    rate = evaluate_counts(counts, Reading(one_attribute(1))).positive_rate
    assert (rate.rows, rate.value) == (100, 0.5)
    # Kish's size is 33.1, which lies between these.
    wide, narrow = (binomtest(n // 2, n).proportion_ci(method="wilson").low for n in (32, 34))
    assert wide < rate.interval[0] < narrow


def test_the_intervals_of_a_ratio_and_of_a_paired_difference_cover_the_truth():
    random, rows, true = np.random.default_rng(0), np.array([60, 400]), np.array([0.15, 0.3])
    ratios = [ratio_interval(random.binomial(rows, true) / rows, rows, 1) for _ in range(1000)]
    assert 0.93 <= np.mean([low[0] <= 0.5 <= high[0] for low, high in ratios]) <= 0.97
    draws = random.multinomial(300, [0.08, 0.05, 0.87], 1000)
    pairs = [paired_interval(gained, lost, 300) for gained, lost, _ in draws]
    assert 0.93 <= np.mean([low <= 0.03 <= high for low, high in pairs]) <= 0.97
