"""More than two classes: the fit, the checks, the guarantee and the last decision."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from fairhold.attacks import ATTACKS, Attack
from fairhold.data.sites import sites_from_frame
from fairhold.errors import InputError
from fairhold.federation.tasks import CENSUS
from fairhold.methods.stratified.tasks import REPORT
from fairhold.settings import Settings
from fairhold.simulation import simulate

FEATURES = ["skill", "hours", "trade"]


def workers(rows, seed=100):
    """Three bands of pay, of which men get the highest more often. `trade` shows the sex."""
    random = np.random.default_rng(seed)
    male = random.random(rows) < 0.5
    skill, hours = random.normal(size=(2, rows)) + np.outer([0.7, 0.3], male)
    logits = np.stack([-skill, 0.6 + hours, 1.5 * skill - 0.8]) * 1.5
    band = (logits + random.gumbel(size=logits.shape)).argmax(axis=0)
    return pl.DataFrame(
        {
            "skill": skill,
            "hours": hours,
            "trade": random.normal(2 * male),
            "sex": np.where(male, "Male", "Female"),
            "band": np.array(["low", "middle", "top"])[band],
        }
    )


def train(table, **changes):
    usual = {"label": "band", "multiclass": True, "sensitive": ("sex",), "model": "logistic"}
    settings = Settings(**usual | {"clients": 5, "alpha": 50.0, "seed": 100} | changes)
    return simulate(settings, sites=sites_from_frame(table, settings))


def widest_gap(model, table):
    answers = model.predict(table)
    return max(
        demographic_parity_difference(
            answers == each, answers == each, sensitive_features=table["sex"]
        )
        for each in model.schema.classes
    )


def test_with_no_target_the_fit_is_multinomial_logistic_regression():
    table = workers(6000)
    model = train(table, max_gap=1.0, holdout=0.0, tolerate=0).model
    peer = LogisticRegression(C=5).fit(table[FEATURES].to_numpy(), table["band"])
    expected = peer.predict_proba(table[FEATURES].to_numpy())
    assert np.abs(model.probability(table) - expected).mean() < 0.005


@pytest.mark.parametrize("protect", [False, True])
def test_the_target_holds_for_every_class_on_new_people(protect):
    table, fresh = workers(30_000), workers(100_000, seed=101)
    free, fair = train(table, max_gap=1.0), train(table, protect=protect)
    assert widest_gap(free.model, fresh) > 0.15
    assert fair.result.verdict == "certified"
    assert widest_gap(fair.model, fresh) <= 0.05
    assert fair.result.accuracy > free.result.accuracy - 0.04
    assert not any(client.excluded for client in fair.result.clients)


def test_with_nobody_doubted_the_bound_is_the_widest_gap_of_any_class():
    table = workers(5000)
    run = train(table, tolerate=0, holdout=0.0, max_gap=0.15)
    assert run.result.bound == pytest.approx(widest_gap(run.model, table))


def test_a_floor_on_the_ratio_is_for_the_favourable_class():
    table = workers(20_000)
    run = train(table, max_gap=1.0, min_ratio=0.8, favourable="top", holdout=0.0)
    rates = [(run.model.predict(rows) == "top").mean() for _, rows in table.group_by("sex")]
    assert 0.8 <= run.result.ratio_bound <= min(rates) / max(rates) < 0.95


def test_unlabelled_reference_rows_certify_despite_forged_counts(tmp_path):
    workers(6000, seed=102).drop("band").write_parquet(path := tmp_path / "reference.parquet")
    run = train(workers(20_000), attack="forge", reference=str(path))
    assert run.result.verdict == "certified"
    assert run.result.accuracy > run.result.evaluation.majority_accuracy + 0.2
    assert widest_gap(run.model, workers(100_000, seed=101)) <= 0.05


def no_answers(replies, attackers):
    replies["positives"][attackers] = 0


def one_answer(replies, attackers):
    counts = replies["positives"].reshape(len(replies["positives"]), -1, 3)
    counts[attackers] = counts[attackers].sum(axis=2, keepdims=True) * [1, 0, 0]


def wrong_sign(replies, attackers):
    replies["gradients"][attackers] *= -1


@pytest.mark.parametrize(
    ("lie", "reason"),
    [(no_answers, "add up"), (one_answer, "count of yeses disagree"), (wrong_sign, "a sign")],
)
def test_a_liar_is_disproved(lie, reason, monkeypatch):
    @dataclass(frozen=True)
    class Lying(Attack):
        def falsify(self, scene, task, request, replies):
            if task is REPORT:
                lie(replies, scene.attackers)

    monkeypatch.setitem(ATTACKS, "lying", Lying)
    clients = train(workers(5000), attack="lying").result.clients
    assert all(client.excluded == client.attacker for client in clients)
    assert all(reason in client.reason for client in clients if client.attacker)


@dataclass(frozen=True)
class Usurping(Attack):
    """Claims rows of the last class, with a long gradient that no check can disprove."""

    def falsify(self, scene, task, request, replies):
        if task is CENSUS:
            replies["rows"][scene.attackers, -1] = 50
        if task is REPORT:
            replies["positives"][scene.attackers, -3:] = 50, 0, 0
            errors = [2 / 3, 1 / 6, -5 / 6] if request.parameters.any() else [1 / 3, 1 / 3, -2 / 3]
            replies["gradients"][scene.attackers, -1] = [*1e4 * np.sin(np.arange(9)), *errors]


@pytest.mark.parametrize("honest_rows", [4, 12])
def test_the_only_sender_of_a_rare_class_is_limited(honest_rows, monkeypatch):
    monkeypatch.setitem(ATTACKS, "usurping", Usurping)
    top = pl.col("band") == "top"
    table = workers(5000).filter(~top | (top.cum_sum() <= honest_rows))
    settings = {"sensitive": (), "drop": ("sex",), "classes": ("low", "middle", "top")}
    clean, attacked = (train(table, **settings, attack=each).result for each in (None, "usurping"))
    assert not any(client.excluded for client in attacked.clients if not client.attacker)
    assert attacked.accuracy > clean.accuracy - 0.03


def test_a_run_that_stops_short_of_the_target_is_moved_inside_it():
    table = workers(20_000)
    result = train(table, rounds=2).result
    assert result.history[-1].bound > 0.05 >= result.bound > 0
    assert result.accuracy > result.evaluation.majority_accuracy


def test_ten_nearly_separable_classes_survive_protection():
    images, digits = load_digits(return_X_y=True)
    table = pl.DataFrame(images).with_columns(band=digits)
    assert train(table, sensitive=(), clients=3, protect=True).result.accuracy > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"select": 0.2}, "--select is defined only for two classes"),
        ({"cost": 2.0}, "--cost is defined only for two classes"),
        ({"min_ratio": 0.8}, "--favourable"),
    ],
)
def test_an_operating_point_needs_two_classes(changes, message):
    with pytest.raises(InputError, match=message):
        train(workers(500), **changes)
