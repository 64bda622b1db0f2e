"""Small inputs whose answers were worked out from the papers' formulas."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import pdist
from scipy.stats import trim_mean

from fairhold import aggregators
from fairhold.aggregators.core.matrix import Matrix
from fairhold.aggregators.krum import krum_scores

X = np.array([[0, 0], [1, 0], [0, 2], [3, 3], [10, -10]])


def column(*values):
    return np.array(values)[:, None]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("mean", {}, [2.8, -1]),
        ("mean", {"weights": [0, 1, 0, 3, 0]}, [2.5, 2.25]),
        ("krum", {"f": 1}, [0, 0]),
        ("multi-krum", {"f": 1}, [1, 1.25]),
        ("multi-krum", {"f": 1, "keep": 2, "weights": [1, 3, 1, 1, 9]}, [0.75, 0]),
        ("rfa", {"steps": 1, "start": [2.8, -1]}, [1.4994, 0.2630]),
        ("rfa", {"steps": 4, "start": [2.8, -1]}, [0.9567, 0.1971]),
        ("trimmed-mean", {"f": 1}, [4 / 3, 2 / 3]),
        ("median", {}, [1, 0]),
        ("ndc", {"radius": 2}, [0.7657, 0.4]),
        ("centered-clipping", {"radius": 2, "steps": 1}, [0.7657, 0.4]),
        ("centered-clipping", {"radius": 2, "steps": 3}, [1.1232, 0.6319]),
        (
            "centered-clipping",
            {"radius": 2, "steps": 2, "previous": [0.76569, 0.4]},
            [1.1232, 0.6319],
        ),
        ("fltrust", {"reference": [1, 1]}, [0.8284, 0.8284]),
        ("fltrust", {"reference": [-1, -1]}, [0, 0]),
        ("monna", {"f": 1, "own": 4}, [3.5, -1.75]),
        ("bucketing", {"seed": None}, [[0.5, 0], [1.5, 2.5], [10, -10]]),
        ("bucketing", {"seed": None, "size": 1}, X),
        ("nnm", {"f": 1}, [[1, 1.25]] * 4 + [[3.5, -1.75]]),
        ("arc", {"f": 1}, [*X[:4], [3, -3]]),
        ("arc", {"f": 0}, X),
    ],
)
def test_example(name, options, expected):
    assert_allclose(aggregators.RULES[name](X, **options), expected, atol=6e-5)


def test_krum_scores():
    assert_array_equal(krum_scores(Matrix(X).square_distances(), 1), [5, 6, 9, 23, 381])


def test_krum_and_trimming_on_a_line():
    assert aggregators.krum(column(0, 1, 3, 7, 100), f=1) == 1
    assert aggregators.trimmed_mean(column(1, 2, 1000, 3, 4), f=1) == pytest.approx(3)


def test_four_clients_tolerate_one_and_a_tie_goes_to_the_first():
    assert aggregators.krum(column(9, 2, 1, 50), f=1) == 2
    assert aggregators.multi_krum(column(9, 2, 1, 50), f=1) == pytest.approx(4)


def test_fltrust_reports_trust_as_influence():
    trust = np.array([0, 0.7071, 0.7071, 1, 0])
    influence = aggregators.fltrust.explain(X, reference=[1, 1]).influence
    assert_allclose(influence, trust / trust.sum(), atol=1e-4)


def test_trimming_credits_the_values_that_it_keeps():
    updates = [[1, 9], [2, 1], [3, 2], [4, 3]]
    assert_allclose(aggregators.trimmed_mean.explain(updates, 1).influence, [0, 0.25, 0.5, 0.25])


def test_arc_zeroes_everything_if_the_radius_is_zero():
    assert not aggregators.arc(column(0, 0, 0, 0, 5), f=1).any()


@pytest.mark.parametrize("seed", range(4))
def test_geometric_median_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    points, weights = random.normal(size=(9, 3)), random.uniform(1, 2, 9)
    best = minimize(lambda v: weights @ np.linalg.norm(points - v, axis=1), np.zeros(3), tol=1e-10)
    assert_allclose(aggregators.geometric_median(points, weights=weights), best.x, atol=1e-3)


def test_geometric_median_leaves_a_start_that_is_one_of_the_points():
    corner = np.array([[0, 0], [1, 0], [0, 1]], np.float32) + 1000
    assert_allclose(aggregators.geometric_median(corner), 1000 + (3 - 3**0.5) / 6, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_order_statistics_agree_with_numpy_for_every_size(dtype):
    random = np.random.default_rng(0)
    for n in [*range(1, 40), 63, 64, 65, 129, 300]:
        updates = random.normal(size=(n, random.integers(1, 200))).astype(dtype)
        assert_array_equal(aggregators.median(updates), np.median(updates, axis=0))
        for f in {0, n // 5, n // 3, (n - 1) // 2}:
            expected = trim_mean(updates, (f + 0.1) / n)
            assert_allclose(aggregators.trimmed_mean(updates, f), expected, atol=1e-5)


def test_bulyan_follows_its_definition():
    for seed in range(10):
        updates, f = np.random.default_rng(seed).normal(size=(15, 70)), 3
        pool, chosen = list(range(15)), []
        while len(chosen) < 15 - 2 * f:
            squares = ((updates[pool, None] - updates[pool]) ** 2).sum(axis=2)
            scores = np.sort(squares)[:, 1 : len(pool) - f - 1].sum(axis=1)
            chosen.append(updates[pool.pop(scores.argmin())])
        nearest = abs(chosen - np.median(chosen, axis=0)).argsort(axis=0)[: 15 - 4 * f]
        expected = np.take_along_axis(np.array(chosen), nearest, axis=0).mean(axis=0)
        assert_allclose(aggregators.bulyan(updates, f), expected)


@pytest.mark.parametrize(
    ("rule", "cost"),
    [
        (aggregators.mda, lambda points: pdist(points).max()),
        (aggregators.smea, lambda points: np.linalg.eigvalsh(np.cov(points.T))[-1]),
    ],
)
def test_the_chosen_set_is_the_best_of_all(rule, cost):
    for seed in range(20):
        updates, f = np.random.default_rng(seed).normal(size=(9, 3)), seed % 5
        best = min(cost(np.array(points)) for points in combinations(updates, 9 - f))
        kept = rule.explain(updates, f).influence > 0
        assert kept.sum() == 9 - f
        assert cost(updates[kept]) == pytest.approx(best)


def test_caf_follows_its_definition():
    updates, f = np.random.default_rng(0).standard_t(2, size=(15, 4)), 5
    weights, means = np.ones(15), {}
    while weights.sum() > 15 - 2 * f:
        mean = np.average(updates, axis=0, weights=weights)
        variances, axes = np.linalg.eigh(np.cov(updates.T, aweights=weights, bias=True))
        means[variances[-1]] = mean
        offsets = ((updates - mean) @ axes[:, -1]) ** 2
        weights = weights * (1 - offsets / offsets[weights > 0].max())
    assert len(means) > 2
    assert_allclose(aggregators.caf(updates, f), means[min(means)])


def test_dnc_removes_the_farthest_along_the_top_singular_vector():
    updates = np.random.default_rng(0).normal(size=(12, 30))
    centred = updates - updates.mean(axis=0)
    scores = (centred @ np.linalg.svd(centred)[2][0]) ** 2
    assert_allclose(aggregators.dnc(updates, f=3), updates[scores.argsort()[:9]].mean(axis=0))
    updates[:3] += 3
    assert not aggregators.dnc.explain(updates, 3, coordinates=10, repeats=3).influence[:3].any()


def test_signguard_drops_flipped_signs_and_odd_norms():
    updates = np.random.default_rng(0).normal(0.5, 1, size=(14, 3000))
    updates[:4] *= column(-1, -1, 10, 0.01)
    influence = aggregators.signguard.explain(updates).influence
    assert not influence[:4].any()
    assert np.count_nonzero(influence) >= 7


def test_foolsgold_silences_clients_whose_histories_agree():
    updates, history = np.random.default_rng(0).normal(size=(2, 8, 200))
    history[:5] = history[0] + 0.1 * history[:5]
    assert_allclose(aggregators.foolsgold(updates, history=history), updates[5:].mean(axis=0))


def test_foolsgold_pardons_a_client_that_resembles_sybils():
    history = np.array([[1, 0, 0], [1, 0, 0], [0.75, 0.4375**0.5, 0], [0, 0, 1]])
    weight = np.log(0.4375 / 0.5625) + 0.5  # its cosine of 0.75 is pardoned to 0.75²
    influence = aggregators.foolsgold.explain(history).influence
    assert_allclose(influence, np.array([0, 0, weight, 1]) / (weight + 1))
