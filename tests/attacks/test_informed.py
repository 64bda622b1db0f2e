from functools import cache

import numpy as np
import pytest
from attacks.staging import adversary_of, clients_of
from clinics import patients
from msgspec.structs import replace

from fairhold.attacks.informed import INFORMED
from fairhold.attacks.published.label_flip import LabelFlip
from fairhold.attacks.tools import rehearsal
from fairhold.data.sites import sites_from_frame
from fairhold.experiments.job import BEHAVE
from fairhold.experiments.setups import load_setup
from fairhold.settings import Settings
from fairhold.simulation import Split, simulate

ROW_ATTACKS = [
    name for name in INFORMED if name.startswith(("forge", "skew", "fabricate", "stealth"))
]


@cache
def split():
    return Split(load_setup("adult", tolerate=3, alpha=5, model="logistic", holdout=0.7))


@cache
def run(attack, method="stratified"):
    return simulate(
        replace(split().sites.settings, attack=attack, method=method), sites=split()
    ).result


def regret(result, baseline):
    lost, wider = baseline.accuracy - result.accuracy, result.gaps["sex"] - baseline.gaps["sex"]
    return max(lost, 0) + max(wider, 0)


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setattr(rehearsal, "REFINEMENTS", 0)
    monkeypatch.setattr(rehearsal, "ROUNDS", 8)


@pytest.mark.parametrize("attack", INFORMED)
def test_the_bound_holds_and_only_a_sacrifice_is_disproved(attack):
    result = run(attack)
    assert result.bound >= result.training.attributes["sex"].gaps["spd"] - 1e-9
    assert not any(client.excluded and not client.attacker for client in result.clients)
    caught = sum("In round" in (client.reason or "") for client in result.clients)
    assert caught <= (attack == "sacrifice")


@pytest.mark.parametrize("attack", [*ROW_ATTACKS, "widen-sets", "behind-outlier"])
def test_it_hurts_a_fair_method_with_no_defence(attack):
    assert regret(run(attack, "fedfb"), run(BEHAVE, "fedfb")) > 0.005


def test_widening_the_sets_spends_accuracy():
    assert run("widen-sets").accuracy < run(BEHAVE).accuracy - 0.005


@pytest.mark.parametrize(("peak", "found"), [(1, 1), (7, 6.25), (0.15, 0.16), (1.6, 2.5**0.5)])
def test_the_search_climbs_the_most_harmful_family(peak, found, monkeypatch):
    monkeypatch.setattr(rehearsal, "REFINEMENTS", 3)
    monkeypatch.setattr(
        rehearsal, "rehearse", lambda scene, at, for_gap: at[0] - abs(np.log(at[1] / peak))
    )
    scene = adversary_of(clients_of(3), [0]).scene
    families = [lambda strength: (0, strength), lambda strength: (1, strength)]
    assert rehearsal.most_harmful(scene, families) == pytest.approx((1, found))


@pytest.mark.parametrize("method", ["fedfb+rfa", "astral", "stratified"])
def test_a_rehearsal_foresees_the_method_in_use(method):
    settings = replace(split().sites.settings, method=method, rounds=8, attack="label-flip")
    result = simulate(settings, sites=split()).result
    seen = []

    class Watching(rehearsal.Attack):
        def poison(self, scene):
            flipping = rehearsal.Posing(LabelFlip().poison(scene))
            seen.append(rehearsal.rehearse(scene, flipping, for_gap=True))
            return scene.clients.cohort

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fairhold.simulation.build_attack", lambda settings: Watching())
        simulate(settings, sites=split())
    # The attackers have their own sample in place of the server's rows.
    leeway = 0.04 if method == "astral" else 0.01
    assert seen == [pytest.approx(result.training.attributes["sex"].gaps["spd"], abs=leeway)]


@pytest.mark.parametrize("attack", ["label-flip", "inflate", "forge", "widen-sets"])
def test_rows_keep_their_weights(attack):
    frame = patients(sites=tuple("abcde"))
    frame = frame.with_columns(weight=np.random.default_rng(0).uniform(0.5, 3, frame.height))
    values = {"label": "ill", "sensitive": ("sex",), "client_column": "site", "weight": "weight"}
    settings = Settings(model="logistic", rounds=8, attack=attack, **values)
    result = simulate(settings, sites=sites_from_frame(frame, settings)).result
    assert result.bound >= result.training.attributes["sex"].gaps["spd"] - 1e-9
    assert not any("In round" in (client.reason or "") for client in result.clients)
