from functools import cache

import pytest
from msgspec.structs import replace

from fairhold.attacks.informed import INFORMED
from fairhold.experiments.setups import load_setup
from fairhold.simulation import Split, simulate

UNDEFENDED = {"stratified.defend": False}
ROW_ATTACKS = [
    name for name in INFORMED if name.startswith(("forge", "skew", "fabricate", "stealth"))
]


@cache
def split(name="adult"):
    return Split(load_setup(name, tolerate=3, alpha=5))


@cache
def run(attack, method="stratified", name="adult", defend=True):
    options = {} if defend else UNDEFENDED
    settings = replace(split(name).sites.settings, attack=attack, method=method, options=options)
    return simulate(settings, sites=split(name)).result


def regret(result):
    oracle = run("inflate", "oracle")
    return max(oracle.accuracy - result.accuracy, 0) + max(
        result.gaps["sex"] - oracle.gaps["sex"], 0
    )


@pytest.mark.parametrize("attack", INFORMED)
def test_the_bound_holds_and_no_honest_client_is_excluded(attack):
    result = run(attack)
    assert result.bound >= result.training.attributes["sex"].gaps["spd"]
    assert not any(client.excluded and not client.attacker for client in result.clients)


@pytest.mark.parametrize("attack", ROW_ATTACKS)
def test_made_up_rows_hurt_the_plain_solver_and_never_contradict_themselves(attack):
    assert regret(run(attack, defend=False)) > 0.005
    assert not any("In round" in (client.reason or "") for client in run(attack).clients)


@pytest.mark.parametrize("attack", ["poison-schema", "poison-moments", "fabricate-bias", "forge"])
def test_the_defence_undoes_most_of_the_harm(attack):
    assert regret(run(attack)) < max(0.02, regret(run(attack, defend=False)) / 3)


def test_an_unusual_site_cannot_be_framed():
    clients = run("frame", name="adult-government-site").clients
    assert not clients[-1].attacker
    assert not clients[-1].excluded
