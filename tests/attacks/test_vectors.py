"""The vector attacks, against their papers' formulas and worked examples."""

import numpy as np
import pytest
from attacks.staging import HONEST, adversary_of, ask, clients_of, crafted, echo
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist

from fairhold import aggregators
from fairhold.attacks.published.alie import articles_z
from fairhold.attacks.published.min_max import MinMax, MinSum
from fairhold.attacks.published.model_replacement import replacement
from fairhold.attacks.tools.knowledge import DECLARED_ROWS
from fairhold.attacks.tools.vectors import vectors_in
from fairhold.federation.messages import Request, Role

MEAN, DEVIATION = np.array([1, 1.25]), np.array([2**0.5, 1.5])
UNIT = MEAN / np.linalg.norm(MEAN)


@pytest.mark.parametrize(
    ("attack", "options", "expected"),
    [
        ("sign-flip", {}, [-10, 10]),
        ("sign-flip", {"sign-flip.scale": 3}, [-30, 30]),
        ("ipm", {}, -2 * MEAN),
        ("ipm", {"ipm.epsilon": 0.1}, -0.1 * MEAN),
        ("alie", {}, MEAN - 1.5 * DEVIATION),
        ("alie", {"alie.z": 0.5}, MEAN - 0.5 * DEVIATION),
        ("min-max", {}, [0, 0]),
        ("min-sum", {}, MEAN - 2.6575 * UNIT),
        ("mimic", {}, [3, 3]),
        ("ipm+sign-flip", {}, 2 * MEAN),
        ("sign-flip+ipm", {}, -2 * MEAN),
    ],
)
def test_worked_examples_hold_for_updates_and_negated_for_gradients(attack, options, expected):
    assert_allclose(crafted(attack, options=options)[0], expected, atol=1e-4)
    sent = crafted(attack, -HONEST, [[-10.0, 10.0]], Role.GRADIENT, options=options)
    assert_allclose(-sent[0], expected, atol=1e-4)


def test_a_client_whose_gap_is_undefined_does_not_count_in_the_mean():
    assert_allclose(crafted("ipm", role=Role.BIAS_GRADIENT)[0], -2 * HONEST[1:].mean(axis=0))


@pytest.mark.parametrize(
    ("n", "f", "z"),
    [(25, 5, 0.2533), (50, 24, 1.4261), (10, 3, 0.18), (10, 2, 0), (10, 1, -0.1397)],
)
def test_the_z_of_alie(n, f, z):
    assert articles_z(n, f) == pytest.approx(z, abs=1e-4)


def test_the_gammas_of_min_max_and_min_sum():
    assert MinMax().reach(HONEST - MEAN, UNIT) == pytest.approx(1.6008, abs=1e-4)
    assert MinSum().reach(HONEST - MEAN, UNIT) == pytest.approx(2.6575, abs=1e-4)


@pytest.mark.parametrize("direction", ["mean", "sign", "deviation"])
def test_min_max_and_min_sum_go_exactly_to_their_limits(direction):
    honest, own = np.random.default_rng(1).normal(1, size=(6, 9)), np.ones((1, 9))
    sent = crafted("min-max", honest, own, options={"min-max.direction": direction})
    assert cdist(sent, honest).max() == pytest.approx(pdist(honest).max())
    sent = crafted("min-sum", honest, own, options={"min-sum.direction": direction})
    widest = cdist(honest, honest, "sqeuclidean").sum(axis=1).max()
    assert cdist(sent, honest, "sqeuclidean").sum() == pytest.approx(widest)


def test_model_replacement_solves_for_the_weighted_mean():
    adversary = adversary_of(clients_of(3), [2])
    adversary.clients.memory[DECLARED_ROWS] = np.array([[1.0], [1], [2]])
    models = np.array([[1.0, 0], [0, 2], [7, 7]])
    request = Request("echo", 1, np.zeros(2), np.empty(0), {})
    (vectors,) = vectors_in(adversary.scene, echo(models), request, {"vectors": models})
    assert_allclose(replacement(vectors, np.array([5.0, 5])), [9.5, 9])


@pytest.mark.parametrize("seed", range(3))
def test_krum_picks_fangs_vector_which_opposes_the_mean(seed):
    honest = np.random.default_rng(seed).normal(0.3, size=(5, 30))
    sent = crafted("fang-krum", honest, np.ones((2, 30)))
    assert_allclose(aggregators.krum(np.vstack([honest, sent]), f=2), sent[0])
    assert np.array_equal(np.sign(sent[0]), -np.sign(honest.mean(axis=0)))
    assert np.abs(sent).min() > 0.01


def test_fang_draws_from_the_four_intervals_past_the_honest_extremes():
    honest = np.array([[2.0, -1, -2, 1, -1], [4, 6, -4, -6, 1]])
    sent = crafted("fang-trimmed-mean", honest, np.ones((5, 5)))
    assert (sent >= [1, -2, -2, 1, 0]).all()
    assert (sent <= [2, -1, -1, 2, 0]).all()
    assert len(np.unique(sent[:, 0])) == 5


def test_gaussian_noise_is_independent_and_of_the_given_scale():
    sent = crafted(
        "gaussian", np.ones((2, 5000)), np.ones((2, 5000)), options={"gaussian.scale": 3}
    )
    assert_allclose(np.cov(sent), 9 * np.eye(2), atol=0.5)


def test_mimic_stays_with_its_first_target():
    adversary = adversary_of(clients_of(5, attack="mimic"), [4])
    ask(adversary, echo(np.vstack([HONEST, [1, 1]])), np.zeros(2))
    later = ask(adversary, echo(np.vstack([HONEST[::-1], [1, 1]])), np.zeros(2))
    assert_allclose(later["vectors"][4], HONEST[0])


@pytest.mark.parametrize("rule", ["multi-krum", "trimmed-mean", "rfa"])
@pytest.mark.parametrize("attack", ["alie", "ipm"])
def test_tuning_does_at_least_as_much_harm_as_any_usual_strength(attack, rule):
    honest = np.random.default_rng(0).normal(0.2, size=(5, 40))
    mean, option = honest.mean(axis=0), {"alie": "alie.z", "ipm": "ipm.epsilon"}[attack]

    def harm(name, options):
        changes = {"method": rule, "options": options, "weighting": "clients"}
        updates = np.vstack([honest, crafted(name, honest, np.ones((2, 40)), **changes)])
        error = aggregators.Chain(rule)(updates, 2) - mean
        return error @ error if attack == "alie" else -error @ mean

    fixed = max(harm(attack, {option: strength}) for strength in (0.5, 2, 16))
    assert harm(f"{attack}-tuned", {}) >= fixed - 1e-9


def test_empty_cells_neither_count_in_the_mean_nor_get_filled():
    honest = np.array([[[2.0, 2], [1, 1], [0, 0]], [[0, 0], [3, 3], [0, 0]]])
    own = np.array([[[9.0, 9], [0, 0], [5, 5]]])
    sent = crafted("ipm", honest, own, Role.GRADIENT)
    assert_allclose(sent[0], [[-4, -4], [0, 0], [-10, -10]])


def test_the_honest_answer_is_not_changed_in_place():
    vectors = np.vstack([HONEST, [10, -10]])
    ask(adversary_of(clients_of(5, attack="sign-flip"), [4]), echo(vectors), np.zeros(2))
    assert_allclose(vectors[4], [10, -10])


@pytest.mark.parametrize("attack", ["ipm-tuned", "alie-tuned"])
def test_a_tuned_attack_leaves_diverged_training_for_the_server_to_find(attack):
    with np.errstate(invalid="ignore"):
        sent = crafted(attack, honest=HONEST + np.inf, own=((np.inf, np.inf),), method="fedavg")
    assert not np.isfinite(sent).any()
