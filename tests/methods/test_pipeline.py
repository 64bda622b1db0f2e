import subprocess
import sys

import numpy as np
import pytest
from methods.toy import PIPELINES, X, biased_rows, scripted, setup_of, step, train

from fairhold.aggregators.core.weights import capped
from fairhold.errors import InputError
from fairhold.federation.messages import Clients, Request
from fairhold.methods import build_method
from fairhold.settings import Settings, parse_settings


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        ("median+fcfl", "median leaves one vector"),
        ("fcfl+multi-krum", "fcfl leaves one vector"),
        ("fedavg+median", "fedavg leaves one vector"),
        ("bucketing+fairfed", "bucketing merges them"),
        ("bucketing+foolsgold", "bucketing merges them"),
        ("bucketing", r"try bucketing\+median"),
        ("nnm+ditto", r"try nnm\+median"),
        ("median+local-reweighing", "write it first"),
        ("local-reweighing+fedfb", "both set the weight"),
        ("fairfed+fcfl", "fairfed needs clients to train"),
        ("ndc-model+fcfl", "ndc-model needs clients to train"),
        ("ndc+ndc", "twice"),
        ("median+stratified", "cannot be joined"),
        ("multikrum", "Did you mean 'multi-krum'"),
        ("ndc+", "There is no method ''"),
        ("math:pi", "not a function"),
    ],
)
def test_a_pipeline_that_makes_no_sense_is_refused(method, cause):
    with pytest.raises(InputError, match=cause):
        build_method(Settings(method=method))


@pytest.mark.parametrize(
    ("method", "values", "cause"),
    [
        ("fedavg", {"select": 0.2}, "--select"),
        ("median", {"reference": "rows.csv"}, "--reference"),
        ("fairfed", {"population": "shares.csv"}, "--population"),
        ("fcfl", {"momentum": 0.9}, "--momentum"),
        ("ndc+fcfl", {"participation": 0.5}, "--participation"),
        ("fcfl", {"local_epochs": 2}, "--local-epochs"),
        ("ndc", {"options": {"ndc.treshold": 2}}, "Did you mean 'threshold'"),
        ("ndc", {"options": {"ndc.threshold": -2}}, "not valid"),
        ("multi-krum", {"options": {"multi-krum.f": 2}}, "no option of multi-krum 'f'"),
        ("multi-krum", {"options": {"multi-krum.keep": "few"}}, "not valid"),
        ("multi-krum", {"options": {"multi-krum.keep": 99}}, "from 1 to 8"),
        ("fedinv", {"model": "mlp"}, "only for the logistic model"),
        ("astral", {"options": {"astral.rows": 1}}, "Raise the option astral.rows"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(method, values, cause):
    with pytest.raises(InputError, match=cause):
        train(method, **values)


@pytest.mark.parametrize(
    ("method", "clients", "needed"),
    [("bulyan", 6, 7), ("krum", 3, 4), ("bucketing+krum", 6, 7), ("multi-krum+bulyan", 7, 8)],
)
def test_too_few_clients_are_refused_before_training(method, clients, needed):
    tasks = []
    with pytest.raises(InputError, match=f"at least {needed} clients to tolerate 1"):
        train(method, biased_rows([20] * clients), alter=lambda task, *_: tasks.append(task))
    assert tasks == ["census"]
    assert train(method, biased_rows([20] * needed), rounds=1).state.parameters.any()


def test_a_round_with_no_weight_is_skipped_with_a_reason():
    run = scripted("fedavg", [[1, 2], [3, 4]], [0, 0])
    assert not run.state.parameters.any()
    assert "1 of 1 rounds were skipped" in run.findings.notes[0]


@pytest.mark.parametrize("method", PIPELINES)
def test_every_method_survives_a_federation_with_no_rows(method):
    run = scripted(method, np.ones((7, 2)), np.zeros(7))
    assert not run.state.parameters.any()


@pytest.mark.parametrize("bad", [np.nan, np.inf, 3e38])
def test_a_reply_that_is_not_finite_is_dropped_and_named(bad):
    run = scripted("median", [1, 2, 3, 4, bad])
    assert run.state.parameters[0] == 2.5
    assert list(run.server.roll.refusals) == [4]


@pytest.mark.parametrize("rate", [1e14, 1e30])
def test_a_diverging_run_stops_and_keeps_the_last_finite_model(rate):
    run = train("fedavg", learning_rate=rate)
    assert "diverged at step 1" in run.notes[0]
    assert not run.server.roll.refusals
    assert not run.state.parameters.any()


@pytest.mark.parametrize("method", ["ndc", "rfa", "multi-krum", "rffl", "micro-aggregation"])
def test_a_robust_method_bounds_a_huge_declared_count(method):
    updates, rows = [0] * 9 + [1], [100] * 9 + [1e12]
    assert step("fedavg", updates, rows)[0] == pytest.approx(1)
    assert step(method, updates, rows, options={"ndc.threshold": 5})[0] <= 0.1 + 1e-9


def test_after_the_cap_no_f_clients_hold_half_of_the_weight():
    random = np.random.default_rng(0)
    for _ in range(200):
        f = random.integers(5)
        sizes = np.ceil(10 ** random.uniform(1, 12, 2 * f + 1 + random.integers(6)))
        cut = capped(sizes, f)
        assert (cut <= sizes).all()
        assert np.sort(cut)[::-1][:f].sum() < cut.sum() / 2
    np.testing.assert_array_equal(capped(np.array([5.0, 900, 70]), 0), [5, 900, 70])


def test_rows_or_clients_count_equally():
    assert step("fedavg", [0, 1], [100, 300])[0] == 0.75
    assert step("fedavg", [0, 1], [100, 300], weighting="clients")[0] == 0.5


def test_a_client_cannot_end_a_run_by_never_enrolling():
    run = scripted("krum", [0, 1, 1.5, 9], [100, 100, 100, np.nan])
    assert run.state.parameters[0] == 1
    assert "too few replies" in run.findings.notes[0]


def test_no_update_rests_on_under_five_rows_that_have_weight():
    cohort, setup = biased_rows([9, 200]), setup_of("fedfb")
    assert 0 < cohort.counts[0, 0] < 5 <= cohort.counts[1, 0]
    values = {"learning_rate": np.array(0.5), "stratum_weights": np.array([2.0, 0, 0, 0])}
    request = Request("train", 1, np.zeros(setup.model.size), np.empty(0), values)
    reply = build_method(setup.settings).training.answer(Clients(setup, cohort, cohort), request)
    assert reply["update"].any(axis=1).tolist() == [False, True]


def test_with_too_few_replies_the_rule_tolerates_fewer_and_says_so():
    run = scripted("krum", [0, 1, 1.5, np.nan])
    assert run.state.parameters[0] == 1
    assert "too few replies to tolerate 1" in run.findings.notes[0]


def test_sampling_asks_a_fresh_share_of_the_clients_each_round():
    run = train("fedavg", participation=0.5, rounds=10)
    assert run.state.offered.sum() == 40
    assert run.state.offered.min() > 0
    assert run.accuracy > 0.75
    with pytest.raises(InputError, match="a round samples 2 of the 8"):
        train("krum", participation=0.25)


def test_momentum_averages_each_clients_own_updates():
    def sent(**values):
        seen = []
        train("fedavg", rounds=2, alter=lambda *call: seen.append(call[2].get("update")), **values)
        return seen[1:]

    # At a tiny rate the model hardly moves, so both runs work out the same raw updates.
    first, second = sent(learning_rate=1e-8)
    smoothed = sent(learning_rate=1e-8, momentum=0.9)
    np.testing.assert_allclose(smoothed, [0.1 * first, 0.09 * first + 0.1 * second], rtol=1e-4)


def test_local_epochs_lengthen_the_update():
    one, three = (train("fedavg", rounds=1, learning_rate=1e-6, local_epochs=e) for e in (1, 3))
    assert three.state.parameters[1] / one.state.parameters[1] == pytest.approx(3, rel=0.05)


def test_only_a_client_that_is_really_left_out_is_excluded():
    run = scripted("multi-krum", X, rounds=5)
    assert run.state.excluded == {4: "Its update got no weight from multi-krum in 5 of 5 rounds."}
    np.testing.assert_allclose(run.influence, [0.25, 0.25, 0.25, 0.25, 0])
    clipped = scripted("ndc", X, rounds=5)
    assert not clipped.state.excluded
    assert 0 < clipped.influence[4] < 0.05


def test_a_client_left_out_at_times_is_kept_with_the_evidence():
    def alter(task, request, fields):
        if task == "train":
            fields["update"][:] = (
                np.arange(8)[:, None] + 100 * (np.arange(8) == request.round % 2)[:, None]
            )

    run = train("multi-krum", alter=alter, rounds=6)
    assert not run.state.excluded
    assert "3 of 6 rounds" in run.state.evidence[0]


def test_a_users_function_is_a_stage(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "import numpy as np\n"
        "def shortest(updates, f, scale=1):\n"
        "    order = np.argsort(np.linalg.norm(updates, axis=1))\n"
        "    return scale * updates[order[: len(updates) - f]].mean(axis=0)\n"
    )
    name = f"{path}:shortest"
    np.testing.assert_allclose(step(name, X), [1, 1.25])
    np.testing.assert_allclose(step(f"nnm+{name}", X, options={f"{name}.scale": "2"}), [2, 2.5])
    np.testing.assert_allclose(step("fairhold.aggregators:median", X), [1, 0])
    assert "shown to count equally" in scripted(name, X).findings.notes[0]


@pytest.mark.parametrize("method", ["fedavg", "ndc+median", "arc+nnm+trimmed-mean", "mda+ndc"])
def test_attacks_can_rehearse_the_robust_stages(method):
    pipeline = build_method(parse_settings({"method": method}))
    np.testing.assert_allclose(pipeline.defend(X, 1), step(method, X))


def test_building_stratified_imports_no_rival():
    code = (
        "import sys; from fairhold.methods import build_method;"
        "from fairhold.settings import Settings; build_method(Settings());"
        "print(*(name for name in sys.modules if name.startswith('fairhold.methods.')))"
    )
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.split(".")[2] for name in names} == {"stratified"}
