import numpy as np
import pytest
from methods.toy import X, biased_rows, scripted, setup_of, step, train
from scipy.optimize import approx_fprime

from fairhold.arrays import sigmoid
from fairhold.federation.messages import Clients, Request
from fairhold.methods import build_method
from fairhold.methods.fair import fcfl
from fairhold.methods.fair.agnosticfair import worst_shift
from fairhold.methods.fair.contribution_index import round_shares, shapley
from fairhold.methods.fair.guardfed import trust
from fairhold.methods.fair.reweighing import reweighing

MITIGATIONS = [
    *("local-reweighing", "global-reweighing", "fairfed", "fcfl"),
    *("agnosticfair", "fedfb", "astral", "guardfed"),
]


@pytest.mark.parametrize(
    ("groups", "metric"), [(2, "spd"), (3, "spd"), (2, "equal-opportunity"), (3, "equalized-odds")]
)
@pytest.mark.parametrize("method", MITIGATIONS)
def test_each_mitigation_narrows_the_chosen_gap(method, groups, metric):
    cohort = biased_rows([600] * 4, groups)
    plain = train("fedavg", cohort, metric=metric)
    fair = train(method, cohort, metric=metric, rounds={"fcfl": 120, "astral": 5}.get(method))
    assert fair.gap < 0.75 * plain.gap
    assert fair.accuracy > 0.6


def test_fairfl_learns_to_leave_out_the_client_that_biases_the_model():
    def push(task, request, fields):
        if task == "train":
            fields["update"][0, 0] += 2

    run = train("fairfl", alter=push, options={"fairfl.policy_rate": 0.5})
    assert run.gap < 0.5 * train("fedavg", alter=push).gap
    assert run.influence.argmin() == 0
    assert run.state.memories[-1]["policy"].any()


def test_reweighing_worked_example_and_a_client_with_one_group():
    weights = reweighing(np.array([[30, 10, 30, 30], [7, 3, 0, 0]]), 2)
    np.testing.assert_allclose(weights, [[0.8, 1.6, 1.2, 0.8], [1, 1, 1, 1]])


def test_global_reweighing_uses_the_pooled_counts():
    rows = [[30, 0, 0, 10], [0, 10, 30, 20]]
    exact = scripted("global-reweighing", [0, 0], rows).state.memories[0]["stratum_weights"]
    np.testing.assert_allclose(exact, [0.8, 1.6, 1.2, 0.8])
    noisy = scripted("global-reweighing", [0, 0], rows, options={"global-reweighing.noise": 1})
    assert 0 < abs(noisy.state.memories[0]["stratum_weights"] - exact).max() < 0.5


@pytest.mark.parametrize(
    ("rule", "expected"), [("additive", [0.6, 0.3, 0.1]), ("exponential", [0.5346, 0.2903, 0.1751])]
)
def test_fairfed_worked_example(rule, expected):
    """p = (0.5, 0.3, 0.2), a pooled gap of 0.1, and local gaps of 0.1, 0.2 and -0.1."""
    rows = np.outer([500, 300, 200], np.ones(4))
    fields = {
        "positives": rows * [0.2, 0.2, 0.3, 0.3],
        "bias": np.outer([0.1, 0.2, -0.1], [-0.5, 0.5]),
    }
    options = {"fairfed.rule": rule, "fairfed.beta": 1}
    run = scripted("fairfed", np.eye(3), rows, fields=fields, options=options)
    np.testing.assert_allclose(run.state.parameters[:3], expected, atol=1e-4)
    np.testing.assert_allclose(run.influence, expected, atol=1e-4)


def test_fairfed_judges_a_client_with_one_group_by_its_accuracy():
    rows = [[25, 25, 25, 25], [50, 50, 0, 0]]
    fields = {"positives": [[0, 25, 0, 25], [30, 30, 0, 0]], "bias": 0}
    options = {"fairfed.beta": 1}
    # The pooled gap is 85/150 - 1/2, and accuracies of 1 and 1/2 lie 1/4 from their mean.
    moved = (0.25 - (85 / 150 - 0.5)) / 2
    taken = step("fairfed", np.eye(2), rows, fields=fields, options=options)
    np.testing.assert_allclose(taken, [0.5 + moved, 0.5 - moved])


def test_the_order_of_fairfed_and_a_rule_matters():
    fields = {"positives": 10, "bias": np.outer([0, 0, 0, 0, 0.9], [-0.5, 0.5])}
    values = {"fields": fields, "options": {"fairfed.rule": "exponential", "fairfed.beta": 3}}
    assert scripted("multi-krum+fairfed", X, **values).influence[4] == 0
    # FairFed shrinks the outlier first, so that Multi-Krum drops another client.
    assert scripted("fairfed+multi-krum", X, **values).influence[3] == 0


def test_fcfl_worked_examples():
    weights = fcfl.softmax(np.array([0.6, 0.4]), 0.5, np.ones(2))
    np.testing.assert_allclose(weights, [0.5987, 0.4013], atol=1e-4)
    assert fcfl.loss_share(np.array([1.0, 0]), np.array([-1.0, 2]), over=True) == 0.5
    gradients = np.array([[2.0, 0], [0, 1], [-1, 1]])
    mix = fcfl.pareto_mix(gradients, gradients[:2].mean(axis=0))
    np.testing.assert_allclose(mix, [1 / 3, 2 / 3, 0], atol=1e-9)
    assert not fcfl.pareto_mix(np.array([[1.0, 0], [-1, 0], [0, 0]]), np.zeros(2)).any()


def test_fcfl_stage_one_solves_its_program():
    random, grid = np.random.default_rng(0), np.linspace(0, 1, 2001)[:, None]
    for a, b in random.normal(size=(100, 2, 3)):
        candidates = grid * a + (1 - grid) * b
        within, over = (fcfl.loss_share(a, b, over) for over in (False, True))
        assert within == grid[(candidates @ a).argmax(), 0]
        best = np.where(candidates @ a >= 0, candidates @ b, -np.inf).argmax()
        assert over == pytest.approx(grid[best, 0], abs=1e-3)


@pytest.mark.parametrize("metric", ["spd", "equal-opportunity"])
def test_fcfl_reports_the_loss_the_smoothed_gap_and_their_gradients(metric):
    cohort, setup = biased_rows([200]), setup_of("fcfl", metric=metric)
    matrix, labels = np.c_[cohort.features.matrix(), np.ones(200)], cohort.labels
    counted = labels >= (metric != "spd")

    def loss(parameters):
        return np.logaddexp(0, (1 - 2 * labels) * (matrix @ parameters)).mean()

    def bias(parameters):
        smoothed = sigmoid(10 * matrix @ parameters)
        return np.ptp([smoothed[counted & (cohort.stratum // 2 == s)].mean() for s in (0, 1)])

    parameters = np.linspace(0.5, -0.5, 6)
    request = Request("train", 0, parameters, np.empty(0), {})
    sent = build_method(setup.settings).tasks[0].answer(Clients(setup, cohort, cohort), request)
    for value, gradient, function in [("loss", "gradient", loss), ("bias", "bias_gradient", bias)]:
        assert sent[value][0] == pytest.approx(function(parameters), rel=1e-5)
        np.testing.assert_allclose(
            sent[gradient][0], approx_fprime(parameters, function), atol=1e-4
        )


def test_a_rule_before_fcfl_sees_only_the_loss_gradients():
    values = {"fields": {"loss": 1, "bias": 0, "bias_gradient": 0}, "learning_rate": 1}
    np.testing.assert_allclose(step("multi-krum+fcfl", X, **values), [1, 1.25])
    clip = {"ndc.threshold": 2}
    np.testing.assert_allclose(
        step("ndc+fcfl", X, options=clip, **values), [0.7657, 0.4], atol=1e-4
    )
    clip["fcfl.unclipped"] = True
    np.testing.assert_allclose(step("ndc+fcfl", X, options=clip, **values), [2.8, -1])


def test_fcfl_holds_every_clients_gap_to_its_budget():
    def gaps(**options):
        run = train("fcfl", biased_rows([500] * 3), rounds=150, options=options)
        return [each["smoothed_gap"] for each in run.findings.details["fcfl"]["clients"].values()]

    assert max(gaps(**{"fcfl.relative": 0})) < 0.06
    assert 0.1 < max(gaps(**{"fcfl.relative": 0.5})) < 0.2


def test_fedfb_lands_near_the_target_and_rests_when_it_is_met():
    cohort = biased_rows([600] * 4)
    assert train("fedfb", cohort, max_gap=0.1).gap == pytest.approx(0.1, abs=0.02)
    idle, plain = train("fedfb", cohort, max_gap=1), train("fedavg", cohort)
    np.testing.assert_allclose(idle.state.parameters, plain.state.parameters)


def test_agnosticfairs_adversary_raises_the_loss_within_its_limits():
    mass, loss, covariance = np.ones(3), np.array([1.0, 2, 3]), np.array([[0.0, 0, 1]])
    np.testing.assert_allclose(worst_shift(mass, loss, covariance, 0.25, 1.5), [0.25, 0.5, 0.25])
    assert worst_shift(mass, loss, covariance + 1, 0.25, 1.5) is None


def test_astral_keeps_the_model_when_no_mix_meets_the_target():
    run = scripted("astral", [[1, 0]] * 3)
    assert not run.state.parameters.any()
    assert run.findings.details["astral"] == {"rounds_that_missed_the_target": 1}


def test_astral_can_weigh_a_model_negatively():
    run = scripted("astral", [[1, 1], [2, 1], [3, 1]])
    assert abs(run.state.parameters[0]) < 0.2


def test_guardfed_trust():
    scores = trust(np.array([0.8, 0.8, -0.5]), np.array([0, 0.1, 0]), tau=10)
    np.testing.assert_allclose(scores, [0.8, 0.8 / np.e, 0])


def test_qffl_takes_the_step_of_its_paper():
    losses, rate, q = np.array([0.3, 0.9, 0.5, 0.2, 2]), 0.1, 2
    gradients = -X / rate
    u = losses[:, None] ** q * gradients
    h = q * losses ** (q - 1) * (gradients**2).sum(axis=1) + losses**q / rate
    values = {"fields": {"loss": losses}, "learning_rate": rate}
    np.testing.assert_allclose(
        step("q-ffl", X, options={"q-ffl.q": q}, **values), -u.sum(0) / h.sum()
    )
    np.testing.assert_allclose(step("q-ffl", X, options={"q-ffl.q": 0}, **values), [2.8, -1])


def with_first_labels_flipped(sizes):
    cohort = biased_rows(sizes)
    stratum = np.where(cohort.client == 0, cohort.stratum ^ 1, cohort.stratum)
    return cohort.gather(cohort.features, cohort.client, stratum, cohort.names, 4)


def test_ditto_serves_a_client_that_the_shared_model_fails():
    cohort = with_first_labels_flipped([200] * 5)

    def first_client(pull):
        run = train("ditto", cohort, holdout=0, options={"ditto.pull": pull})
        np.testing.assert_allclose(run.state.parameters, train("fedavg", cohort).state.parameters)
        return run.findings.details["ditto"]["clients"]["site 0"]

    loose, tight = first_client(0.01), first_client(1e4)
    assert loose["shared_accuracy"] < 0.3 < 0.7 < loose["personal_accuracy"]
    assert tight["personal_accuracy"] == pytest.approx(tight["shared_accuracy"], abs=0.02)


@pytest.mark.parametrize("evaluations", [8, 7])
def test_shapley_values_add_up_to_the_worth_of_all(evaluations):
    def worth(sets):
        return 3 + np.square(sets @ [1.0, 2, 4])

    values = shapley(worth, 3, evaluations, np.random.default_rng(0))
    assert values.sum() == pytest.approx(49)
    if evaluations == 8:
        np.testing.assert_allclose(values, [7, 14, 28])


def test_a_round_with_a_negative_value_is_shared_equally():
    np.testing.assert_allclose(round_shares(np.array([0.03, 0.01, 0])), [0.75, 0.25, 0])
    np.testing.assert_allclose(round_shares(np.array([0.03, -0.029])), [0.5, 0.5])
    np.testing.assert_allclose(round_shares(np.zeros(2)), [0.5, 0.5])


def test_the_multi_round_indices_are_shares():
    run = train("contribution-index", biased_rows([30, 200, 60, 400, 100]))
    clients = run.findings.details["contribution-index"]["clients"]
    index = np.array([each["contribution"] for each in clients.values()])
    assert index.sum() == pytest.approx(1)
    assert 0 < index.min() < index.max() < 0.5


def test_the_one_round_index_ranks_a_label_flipper_last():
    options = {"contribution-index.variant": "one-round"}
    run = train("contribution-index", with_first_labels_flipped([200] * 5), options=options)
    clients = run.findings.details["contribution-index"]["clients"]
    index = [each["contribution"] for each in clients.values()]
    assert index[0] < 0 < min(index[1:])
