import itertools

import numpy as np
import pytest
from methods.toy import X, scripted, step, train

from fairhold import aggregators
from fairhold.arrays import sigmoid
from fairhold.methods.robust import fedinv
from fairhold.methods.robust.micro_aggregation import inliers, mdav


@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [
        ("fedavg", {}, (2.8, -1)),
        ("krum", {}, (0, 0)),
        ("multi-krum", {}, (1, 1.25)),
        ("trimmed-mean", {}, (4 / 3, 2 / 3)),
        ("median", {}, (1, 0)),
        ("ndc", {"ndc.threshold": 2}, (0.7657, 0.4)),
        ("centered-clipping", {"centered-clipping.radius": 2}, (1.1232, 0.6319)),
        ("nnm+fedavg", {}, (1.5, 0.65)),
        ("arc+fedavg", {}, (1.4, 0.4)),
    ],
)
def test_worked_examples(method, options, expected):
    np.testing.assert_allclose(step(method, X, options=options), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["rfa", "caf", "mda", "smea", "monna", "dnc", "foolsgold"])
def test_a_rule_before_another_stage_passes_on_what_it_would_have_averaged(name):
    np.testing.assert_allclose(step(f"{name}+fedavg", X), step(name, X), atol=1e-4)


def test_ndc_of_the_model_bounds_the_model():
    options = {"ndc.threshold": 2, "ndc-model.threshold": 2}
    np.testing.assert_allclose(step("ndc", [[3, 0]] * 3, rounds=3, options=options), [6, 0])
    np.testing.assert_allclose(step("ndc-model", [[3, 0]] * 3, rounds=3, options=options), [2, 0])


def test_centered_clipping_starts_from_the_last_aggregate():
    first = aggregators.centered_clipping(X, radius=2)
    second = aggregators.centered_clipping(X, radius=2, previous=first)
    taken = step("centered-clipping", X, rounds=2, options={"centered-clipping.radius": 2})
    np.testing.assert_allclose(taken, first + second)


def test_foolsgold_remembers_each_clients_updates():
    run = scripted("foolsgold", [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 2]], rounds=3)
    np.testing.assert_array_equal(run.state.memories[0]["history"][:, 2], [0, 0, 3, 6])
    assert list(run.state.excluded) == [2, 3]


def test_buckets_are_drawn_afresh_each_round():
    assert (scripted("bucketing+median", np.arange(5) ** 2, rounds=30).influence > 0).all()


def flip_first(task, request, fields):
    if task == "train":
        fields["update"][0] *= -10


@pytest.mark.parametrize("method", ["fltrust", "guardfed", "rffl", "fedinv", "micro-aggregation"])
def test_a_sign_flipper_that_ruins_fedavg_gains_little(method):
    assert train("fedavg", alter=flip_first).accuracy < 0.5
    run = train(method, alter=flip_first)
    assert run.accuracy > 0.75
    assert run.influence[0] < 0.1


def test_rffl_removes_a_dissenter_for_good_and_rewards_by_reputation():
    run = scripted("rffl", [[1, 0], [1, 0], [1, 1], [-1, 0]], rounds=15, options={"rffl.fade": 0.5})
    assert run.state.memories[0]["active"].tolist() == [True, True, True, False]
    rewards = [each["reward"] for each in run.findings.details["rffl"]["clients"].values()]
    assert rewards[0] == rewards[1] == 1 > rewards[2] > rewards[3] == 0
    assert list(run.state.excluded) == [3]


def test_micro_aggregation_keeps_a_minority_that_one_cluster_would_drop():
    random = np.random.default_rng(0)
    updates = np.r_[np.tile([[1, 0], [-1, 0]], (10, 1)), np.tile([[30, 1], [30, -1]], (2, 1))]
    rows = np.r_[np.tile([50, 50, 0, 0], (20, 1)), np.tile([0, 0, 50, 50], (4, 1))]
    order = random.permutation(24)
    assert not inliers(updates.astype(float), 1.5)[20:].any()
    run = scripted(
        "micro-aggregation", updates[order], rows[order], options={"micro-aggregation.size": 4}
    )
    assert (run.influence[order >= 20] > 0).all()


@pytest.mark.parametrize(("n", "sizes"), [(4, [4]), (9, [9]), (10, [5, 5]), (17, [7, 5, 5])])
def test_mdav_makes_clusters_of_neighbours_no_smaller_than_asked(n, sizes):
    clusters = mdav(np.arange(n, dtype=float)[:, None] ** 1.5, 5)
    assert np.bincount(clusters).tolist() == sizes
    assert np.count_nonzero(np.diff(clusters)) == len(sizes) - 1


def test_fedinv_finds_rows_that_give_the_gradient():
    random = np.random.default_rng(0)
    parameters, gradients = random.normal(size=6), 0.1 * random.normal(size=(3, 6))
    start = np.c_[random.normal(size=(8, 5)) / 2, np.full(8, 0.5)]
    rows = fedinv.invert(parameters, gradients, start, 300, 0.5, 2)
    features = np.concatenate([rows[..., :-1], np.ones((3, 8, 1))], axis=2)
    residuals = sigmoid(features @ parameters) - rows[..., -1]
    np.testing.assert_allclose((residuals[..., None] * features).mean(axis=1), gradients, atol=2e-3)


def test_wasserstein_is_the_best_of_all_matchings():
    sets = np.random.default_rng(0).normal(size=(3, 4, 2))
    best = min(
        np.linalg.norm(sets[0] - sets[2, list(order)], axis=1).mean()
        for order in itertools.permutations(range(4))
    )
    assert fedinv.wasserstein(sets)[2, 0] == pytest.approx(best)


@pytest.mark.parametrize(
    ("scores", "kept"),
    [
        ([9, 1, 2, 1, 8], [1, 2, 3]),
        ([1, 9, 9, 8], [1, 2, 3]),
        ([5, 1], [1]),
        ([2, 2, 2], [0, 1, 2]),
    ],
)
def test_fedinv_keeps_the_larger_cluster_of_scores(scores, kept):
    assert np.flatnonzero(fedinv.larger_cluster(np.array(scores, float))).tolist() == kept
