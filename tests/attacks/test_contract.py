"""What holds of every attack, in whole runs."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from attacks.staging import NAMES, adversary_of, ask, clients_of
from clinics import patients

from fairhold import simulation
from fairhold.attacks import ATTACKS
from fairhold.attacks.informed import INFORMED
from fairhold.attacks.tools.vectors import SpreadAttack
from fairhold.data.sites import sites_from_frame
from fairhold.errors import InputError
from fairhold.federation.messages import Request
from fairhold.federation.screening import screen
from fairhold.methods.stratified.tasks import REPORT
from fairhold.settings import Settings

GENERAL = [name for name in ATTACKS if name not in INFORMED]
CONTROL = "fairhold.attacks:Attack"


def run(attack, method, frame=None, progress=None, checkpoint=None, **changes):
    values = {"label": "ill", "sensitive": ("sex",), "client_column": "site", "attackers": 2}
    values["model"] = "logistic"
    settings = Settings(attack=attack, method=method, **values | changes)
    sites = sites_from_frame(patients(sites=NAMES) if frame is None else frame, settings)
    return simulation.simulate(settings, sites=sites, progress=progress, checkpoint=checkpoint)


@cache
def behaving(method):
    return run(CONTROL, method, rounds=8)


@pytest.mark.parametrize("method", ["fedavg", "fcfl", "stratified"])
@pytest.mark.parametrize("attack", GENERAL)
def test_it_bites_on_each_kind_of_message_and_passes_screening(attack, method):
    attacked = run(attack, method, rounds=8)
    if (attack, method) == ("attribute-flip", "fedavg") or attack == "false-rates":
        assert attacked.result.estimate != behaving(method).result.estimate
    else:
        assert not np.allclose(attacked.model.parameters, behaving(method).model.parameters)
    reasons = " ".join(client.reason or "" for client in attacked.result.clients)
    assert ("not finite" in reasons) == (attack == "nan")
    assert "out of range" not in reasons


@pytest.mark.parametrize("attack", GENERAL)
def test_it_runs_on_a_network_with_client_sampling_and_no_categories(attack):
    frame = patients(sites=NAMES).drop("pain")
    changes = {"model": "mlp", "rounds": 5, "participation": 0.9, "holdout": 0.0}
    attacked = run(attack, "median", frame, **changes)
    assert np.isfinite(attacked.model.parameters).all()
    assert (attacked.result.attack_success is not None) == attack.endswith("backdoor")


@pytest.mark.parametrize("attack", GENERAL)
def test_a_lone_site_attacks_with_what_it_has_or_refuses(attack):
    clients = clients_of(1, attack=attack)
    if issubclass(ATTACKS[attack], SpreadAttack):
        with pytest.raises(InputError, match="two honest clients"):
            adversary_of(clients, [0])
        return
    adversary, parameters = adversary_of(clients, [0]), np.full(clients.setup.model.size, 0.1)
    request = Request(REPORT.name, 1, parameters, np.empty(0), {"threshold": np.array(0.0)})
    reply = {name: values[0] for name, values in ask(adversary, REPORT, parameters).items()}
    assert len(screen({0: reply}, REPORT.form(clients.setup, request))[0]) == (attack != "nan")


@pytest.mark.parametrize("attack", GENERAL)
def test_attackers_with_no_rows_leave_the_honest_replies_alone(attack):
    clients = clients_of(4, attack=attack, method="fedavg")
    rest = clients.cohort.select(np.arange(1, 4))
    counts = np.vstack([np.zeros((1, 4), int), rest.counts])
    clients = replace(
        clients, cohort=replace(clients.cohort, features=rest.features, counts=counts)
    )
    (task,) = simulation.build_method(clients.setup.settings).tasks
    parameters = np.full(clients.setup.model.size, 0.1)
    sent, true = (
        ask(adversary_of(clients, attackers), task, parameters, learning_rate=np.array(0.1))
        for attackers in ([0], [])
    )
    assert all(np.array_equal(sent[name][1:], true[name][1:]) for name in true)
    assert np.isfinite(sent["update"]).all() == (attack != "nan")


@pytest.mark.parametrize(
    ("attack", "method"),
    [
        ("on-off+mimic+gaussian", "fedavg"),
        ("late+pfattack", "fedfb"),
        ("false-reports", "global-reweighing"),
        ("alie-tuned", "stratified"),
    ],
)
def test_a_resumed_run_meets_the_same_attack(attack, method, tmp_path, monkeypatch):
    def stop(done, total):
        if done == 6:
            raise TimeoutError

    monkeypatch.setattr(simulation, "SAVE_INTERVAL", 0)
    checkpoint = tmp_path / "checkpoint"
    with pytest.raises(TimeoutError):
        run(attack, method, progress=stop, checkpoint=checkpoint, rounds=10)
    assert checkpoint.exists()
    resumed = run(attack, method, checkpoint=checkpoint, rounds=10)
    assert np.array_equal(resumed.model.parameters, run(attack, method, rounds=10).model.parameters)
