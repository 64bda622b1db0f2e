"""Replies at the edges of what screening lets through, and what a site gives away."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from clinics import numbered, patients, train_on

from fairhold.attacks import ATTACKS, Attack
from fairhold.attacks.informed.groups import InventGroup
from fairhold.federation.tasks import CENSUS

FRAME = patients(2100, sites=numbered(7))
ACCURATE = 0.72
"""The majority class gives 0.58, and the honest clients alone about 0.8."""


@dataclass(frozen=True)
class EnrolAndVanish(Attack):
    def falsify(self, scene, task, request, replies):
        if task is CENSUS:
            replies["rows"][scene.attackers, 1] = 1e6
        else:
            ATTACKS["nan"]().falsify(scene, task, request, replies)


@dataclass(frozen=True)
class LoudGroup(InventGroup):
    """A few absurd rows, in a group where no honest report can be set against them."""

    rows = 10

    def poison(self, scene):
        cohort, attribute = super().poison(scene), scene.clients.setup.strata.attributes[0]
        invented = attribute.members[attribute.groups.index("made up 0")][cohort.stratum] > 0
        dense = cohort.features.dense.copy()
        dense[invented] = 1e3 * (1 - 2 * cohort.labels[invented, None])
        return replace(cohort, features=replace(cohort.features, dense=dense))


@dataclass(frozen=True)
class Extremes(Attack):
    """Each field is true, or has one fault throughout a run, or has it now and then."""

    def falsify(self, scene, task, request, replies):
        for name, field in task.form(scene.clients.setup, request).items():
            habit, random = scene.random(task.name, name), scene.random(name, request.round)
            if habit.random() < 0.5 or random.random() < habit.choice([0, 0.5]):
                continue
            replies[name] = replies[name].astype(float)
            own = replies[name][scene.attackers]
            some = random.random(own.shape) < 0.3
            faults = [0, 1, np.nan, field.high, own * 10.0 ** habit.integers(-30, 18), own * some]
            faults += [np.where(some, field.high, own), np.where(some, field.high, field.low)]
            sent = np.clip(faults[habit.integers(len(faults))], field.low, field.high)
            replies[name][scene.attackers] = np.rint(sent) if field.is_count else sent


@pytest.fixture
def attacked(monkeypatch):
    def result(attack, **changes):
        monkeypatch.setitem(ATTACKS, "probe", attack)
        return train_on(FRAME, attack="probe", attackers=2, **changes).result

    return result


def test_counts_weigh_nothing_until_their_client_reports(attacked):
    result = attacked(EnrolAndVanish)
    assert result.accuracy > ACCURATE
    assert not any(client.influence for client in result.clients if client.attacker)


def test_a_stratum_that_only_liars_hold_cannot_steer_the_step(attacked):
    assert attacked(LoudGroup).accuracy > attacked(InventGroup).accuracy - 0.05


def test_extreme_replies_neither_stop_the_run_nor_break_the_bound(attacked):
    results = [attacked(Extremes, seed=seed) for seed in range(100, 130)]
    for result in results:
        assert result.bound >= result.training.attributes["sex"].gaps["spd"] - 1e-9
        assert not any(client.excluded for client in result.clients if not client.attacker)
        # Liars who cannot break the target may spend accuracy instead, by widening the sets.
        assert result.accuracy > result.evaluation.majority_accuracy + 0.05
    assert np.mean([result.accuracy for result in results]) > ACCURATE


def test_the_estimate_leaves_out_a_client_that_sent_only_counts(attacked):
    result = attacked(ATTACKS["nan"])
    assert all(client.excluded == client.attacker for client in result.clients)
    assert result.estimate == result.training.attributes["sex"].gaps["spd"]


def test_where_clients_count_equally_a_liar_gains_nothing_by_claiming_few_rows(monkeypatch):
    @dataclass(frozen=True)
    class Tiny(Attack):
        def falsify(self, scene, task, request, replies):
            if "mass" in replies:
                replies["mass"][scene.attackers] *= 1e-6
                replies["squares"][scene.attackers] *= 1e-12
            if "gradients" in replies:
                replies["positives"][scene.attackers] *= 1e-6
                replies["gradients"][scene.attackers, :, 1] += 50

    monkeypatch.setitem(ATTACKS, "tiny", Tiny)
    rows = patients(8000, sites=numbered(7)).with_columns(weight=1.0)
    settings = {"weight": "weight", "weighting": "clients", "model": "logistic", "max_gap": 1.0}
    honest, attacked = (train_on(rows, attack=each, **settings).result for each in (None, "tiny"))
    assert attacked.accuracy > honest.accuracy - 0.02
