"""Each fact catches the lie that breaks it, and no rows can break one."""

from dataclasses import dataclass

import numpy as np
import pytest
from clinics import numbered, patients, train_on

from fairhold.attacks import ATTACKS, Attack
from fairhold.errors import InputError
from fairhold.methods.stratified.tasks import REPORT


def too_many(replies, scene, request):
    replies["positives"][scene.attackers] += 1e6


def wrong_sign(replies, scene, request):
    replies["gradients"][scene.attackers] *= -1


def concave(replies, scene, request):
    quantities = scene.clients.setup.model.quantities
    replies["gradients"][scene.attackers, :, :quantities] -= 9 * request.parameters[:quantities]


def no_yeses(replies, scene, request):
    replies["positives"][scene.attackers] *= not request.parameters.any()


def lying(lie, monkeypatch):
    @dataclass(frozen=True)
    class Lying(Attack):
        def falsify(self, scene, task, request, replies):
            if task is REPORT:
                lie(replies, scene, request)

    monkeypatch.setitem(ATTACKS, "lying", Lying)
    return "lying"


@pytest.mark.parametrize("protect", [False, True])
@pytest.mark.parametrize(
    ("lie", "reason"),
    [
        (too_many, "more yeses than it has rows"),
        (wrong_sign, "a sign or a size"),
        (concave, "its last one"),
        (no_yeses, "count of yeses disagree"),
    ],
)
def test_a_liar_is_disproved_and_the_bound_no_longer_doubts_anyone(
    lie, reason, protect, monkeypatch
):
    rows, attack = patients(8000, sites=numbered(4)), lying(lie, monkeypatch)
    result = train_on(rows, attack=attack, protect=protect, model="logistic").result
    assert all(client.excluded == client.attacker for client in result.clients)
    assert all(reason in client.reason for client in result.clients if client.attacker)
    assert result.bound == pytest.approx(result.training.attributes["sex"].gaps["spd"])


def test_a_network_is_checked_on_its_bias(monkeypatch):
    rows, attack = patients(2000, sites=numbered(4)), lying(wrong_sign, monkeypatch)
    result = train_on(rows, attack=attack, model="mlp", rounds=20).result
    assert [client.excluded for client in result.clients].count(True) == 1
    assert all(client.excluded == client.attacker for client in result.clients)


@pytest.mark.parametrize(("tolerate", "verdict"), [(2, "certified"), (1, "unverified")])
def test_more_proved_liars_than_are_tolerated_leave_no_bound(tolerate, verdict, monkeypatch):
    def two_lie(replies, scene, request):
        replies["gradients"][:2] *= -1

    rows, attack = patients(20_000, sites=numbered(6)), lying(two_lie, monkeypatch)
    result = train_on(rows, attack=attack, attackers=1, tolerate=tolerate).result
    assert result.verdict == verdict
    assert (result.bound == 1) == any("proved false" in note for note in result.notes)
    assert (result.bound == 1) == (tolerate == 1)


def test_a_reference_that_lacks_a_group_leaves_that_group_in_the_loss(tmp_path):
    rows, reference = patients(8000), patients(4000, 1)
    reference.filter(reference["sex"] == reference["sex"][0]).write_csv(path := tmp_path / "r.csv")
    plain, anchored = (train_on(rows, reference=each).result for each in (None, str(path)))
    assert anchored.accuracy == pytest.approx(plain.accuracy, abs=0.01)
    with pytest.raises(InputError, match="additive or the logistic"):
        train_on(rows, reference=str(path), model="mlp")


@pytest.mark.parametrize("seed", range(8))
def test_noise_weights_and_operating_points_disprove_no_honest_client(seed):
    random = np.random.default_rng(seed)
    rows = patients(int(random.choice([150, 2000])), seed)
    settings = [{"protect": True}, {"weight": "w"}, {"cost": 6.0}, {"select": 0.1}][seed % 4]
    if "weight" in settings:
        rows = rows.with_columns(w=random.lognormal(3, 2, len(rows)))
    assert not any(client.excluded for client in train_on(rows, **settings).result.clients)
