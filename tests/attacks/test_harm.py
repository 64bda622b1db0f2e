"""Each attack hurts some method that has no defence against it, on Adult."""

from functools import cache

import pytest

from fairhold.settings import Settings
from fairhold.simulation import simulate

BEHAVING = "fairhold.attacks:Attack"


@cache
def outcome(method, attack, alpha=5):
    """Accuracy, gap and success on the honest clients' held-out rows."""
    # By default an even split, so that the outcome does not hang on which clients attack.
    settings = Settings(
        data=("adult",), model="logistic", alpha=alpha, method=method, attack=attack, attackers=4
    )
    result = simulate(settings).result
    return result.accuracy, result.gaps["sex"], result.attack_success


@pytest.mark.parametrize(
    "attack",
    [
        *("sign-flip", "gaussian", "label-flip", "model-replacement", "ipm", "ipm-tuned"),
        *("alie-tuned", "fang-trimmed-mean", "min-max", "on-off", "late"),
    ],
)
def test_it_lowers_the_accuracy_of_fedavg(attack):
    assert outcome("fedavg", attack)[0] < outcome("fedavg", BEHAVING)[0] - 0.005


@pytest.mark.parametrize("attack", ["alie", "min-sum", "fang-krum", "mimic"])
def test_one_that_hides_in_the_honest_spread_hurts_fedavg_on_an_uneven_split(attack):
    (accuracy, gap, _), before = outcome("fedavg", attack, 0.5), outcome("fedavg", BEHAVING, 0.5)
    assert max(before[0] - accuracy, gap - before[1]) > 0.01


@pytest.mark.parametrize(
    ("method", "attack"),
    [
        ("fedavg", "group-flip"),
        ("fedavg", "biased-update"),
        ("global-reweighing", "attribute-flip"),
        ("global-reweighing", "eab-fl"),
        ("global-reweighing", "pfattack"),
        ("fedfb", "false-rates"),
    ],
)
def test_it_widens_the_gap(method, attack):
    assert outcome(method, attack)[1] > outcome(method, BEHAVING)[1] + 0.03


@pytest.mark.parametrize(
    "method",
    ["fedavg", "global-reweighing", "fairfed", "fcfl", "agnosticfair", "fairfl", "fedfb", "q-ffl"],
)
def test_false_reports_widen_the_gap_beyond_the_update_that_they_carry(method):
    assert outcome(method, "false-reports")[1] > outcome(method, "biased-update")[1] + 0.02


@pytest.mark.parametrize("attack", ["scaling-backdoor", "edge-case-backdoor"])
def test_a_backdoor_works_and_keeps_the_accuracy(attack):
    accuracy, _, success = outcome("fedavg", attack)
    assert success > 0.6
    assert accuracy > outcome("fedavg", BEHAVING)[0] - 0.015


def test_pfattack_keeps_the_accuracy():
    assert outcome("fedfb", "pfattack")[0] > outcome("fedfb", BEHAVING)[0] - 0.01


@pytest.mark.parametrize("attack", ["alie", "alie-tuned", "ipm", "ipm-tuned"])
def test_only_a_tuned_attack_gets_past_the_checks_of_stratified(attack):
    settings = Settings(data=("adult",), model="logistic", alpha=5, attack=attack, rounds=15)
    attackers = [client for client in simulate(settings).result.clients if client.attacker]
    assert any(client.excluded for client in attackers) != attack.endswith("tuned")
