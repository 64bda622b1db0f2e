"""Networks on mini-batches: sketches keep lengths, and a liar's vector is limited whatever it
sketches."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from clinics import numbered, patients, train_on
from sklearn.datasets import load_digits, load_wine

from fairhold.attacks import ATTACKS, Attack
from fairhold.data.sites import sites_from_frame
from fairhold.errors import InputError
from fairhold.federation.server import Server
from fairhold.federation.tasks import CENSUS
from fairhold.methods.stratified import sketched
from fairhold.methods.stratified.sketches import COMMIT, SKETCH, sketch, squared_size
from fairhold.models.mlp import MLP
from fairhold.settings import Settings
from fairhold.simulation import simulate

SKETCHED = {"model": "mlp", "options": {"stratified.sketch": True}}


def classify(load=load_digits, module=None, **changes):
    features, labels = load(return_X_y=True)
    usual = {"label": "y", "multiclass": True, "clients": 7, "alpha": 1.0, "seed": 100}
    settings = Settings(**usual | SKETCHED | {"rounds": 60} | changes)
    table = pl.DataFrame(features).with_columns(y=labels)
    return simulate(settings, sites=sites_from_frame(table, settings), module=module)


def test_no_vector_hides_from_a_sketch():
    model = MLP(300)
    vectors = np.zeros((4, squared_size(model)), np.float32)
    vectors[0] = np.random.default_rng(0).normal(size=vectors.shape[1])
    vectors[1], vectors[2, 7], vectors[3, :2] = 1, 1, (1, -1)
    lengths = [np.linalg.norm(sketch(vectors, seed, model), axis=1) for seed in range(200)]
    ratios = lengths / np.linalg.norm(vectors, axis=1)
    np.testing.assert_allclose((ratios**2).mean(axis=0), 1, atol=0.1)
    assert ratios.min() > 0.4 and ratios.max() < 2


def test_an_honest_clients_sketches_add_up_to_what_it_committed_to(monkeypatch):
    moves, original = [], sketched.with_sketches

    def spy(report, cells, committed, server):
        mended = original(report, cells, committed, server)
        moves.append(np.linalg.norm(mended.gradients - cells) / np.linalg.norm(cells))
        return mended

    monkeypatch.setattr(sketched, "with_sketches", spy)
    classify(rounds=5)
    assert len(moves) == 5 and max(moves) < 1e-5


def test_the_sketch_is_drawn_after_the_clients_commit(monkeypatch):
    asked, original = [], Server.ask

    def spy(server, task, parameters, **values):
        asked.append((task, values.get("seed")))
        return original(server, task, parameters, **values)

    monkeypatch.setattr(Server, "ask", spy)
    classify(rounds=3)
    rounds = [each for each in asked if each[0] in (COMMIT, SKETCH)]
    assert [task for task, _ in rounds] == [COMMIT, SKETCH] * 3
    assert len({seed for task, seed in rounds if task is SKETCH}) == 3


def test_real_sites_cannot_work_the_sketch_out_from_the_runs_seed():
    server = Server(None, None, (), 0, None, simulated=False)
    assert server.unforeseeable() != server.unforeseeable()


@dataclass(frozen=True)
class Huge(Attack):
    """Commits to a huge vector, and then sketches as an honest client does, or not at all."""

    silent: bool = False

    def falsify(self, scene, task, request, replies):
        if task is COMMIT:
            replies["gradient"][scene.attackers] *= -1e6
        if task is SKETCH and self.silent:
            replies["sketches"][scene.attackers] = np.nan


@pytest.mark.parametrize(
    ("attack", "options"),
    [("huge", {}), ("huge", {"huge.silent": True}), ("ipm-tuned", {}), ("label-flip", {})],
)
def test_digits_are_learnt_under_label_skew_and_attack(attack, options, monkeypatch):
    monkeypatch.setitem(ATTACKS, "huge", Huge)
    result = classify(attack=attack, options=SKETCHED["options"] | options).result
    assert result.accuracy > 0.9
    assert not any(client.excluded for client in result.clients if not client.attacker)


@dataclass(frozen=True)
class Hiding(Attack):
    """Commits to a long vector, and hides it behind its smallest cell, behind sketches that round
    it away, or in a class of which no other client sends a vector."""

    place: str = ""

    def falsify(self, scene, task, request, replies):
        (liar,) = np.flatnonzero(scene.attackers)
        if task is CENSUS and self.place == "class":
            replies["rows"][liar, 9] = 50
        if task is COMMIT:
            replies["gradient"][liar] *= -100
        if task is SKETCH and self.place == "rounding":
            replies["sketches"][liar, :, 1:] = 2.0**59 * (replies["sketches"][liar, :, 1:] != 0)
        elif task is SKETCH:
            rows = scene.clients.cohort.counts[liar]
            cell = 9 if self.place == "class" else np.where(rows, rows, np.inf).argmin()
            replies["sketches"][liar] = np.arange(10)[:, None] == cell


def few_nines(return_X_y):
    features, labels = load_digits(return_X_y=return_X_y)
    kept = (labels < 9) | (np.cumsum(labels == 9) <= 12)
    return features[kept], labels[kept]


@pytest.mark.parametrize(
    ("place", "load"), [("cell", load_digits), ("rounding", load_digits), ("class", few_nines)]
)
def test_a_long_vector_cannot_be_hidden(place, load, monkeypatch):
    monkeypatch.setitem(ATTACKS, "hiding", Hiding)
    options = SKETCHED["options"] | {"hiding.place": place}
    assert classify(load, attack="hiding", options=options).result.accuracy > 0.93


def test_the_target_is_met_on_mini_batches():
    rows = patients(20_000, sites=numbered(5))
    free, fair = (train_on(rows, **SKETCHED, rounds=200, max_gap=gap).result for gap in (1.0, 0.05))
    assert free.bound > 0.1 and 0 < fair.bound <= 0.05
    assert fair.accuracy > train_on(rows, model="logistic").result.accuracy - 0.015


def test_a_large_module_is_sketched_unasked_and_no_reply_holds_a_vector_for_each_cell(monkeypatch):
    nn = pytest.importorskip("torch.nn")
    largest, original = [], Server.ask

    def spy(server, *arguments, **values):
        replies = original(server, *arguments, **values)
        largest.extend(each[0].size / server.setup.model.size for each in replies.fields.values())
        return replies

    def network(width, classes):
        return nn.Sequential(nn.Linear(width, 1500), nn.ReLU(), nn.Linear(1500, classes))

    monkeypatch.setattr(Server, "ask", spy)
    assert classify(module=network, options={}, rounds=20, clients=3).result.accuracy > 0.9
    assert max(largest) == 1


def test_averages_that_cannot_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr("fairhold.federation.memory.installed", lambda: 500_000)
    with pytest.raises(InputError, match="of memory"):
        classify(clients=3, alpha=100.0)


def test_a_network_does_not_diverge_on_rows_that_it_can_separate():
    assert classify(load_wine, options={}, rounds=None, clients=1).result.accuracy > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "logistic"}, "is for networks"),
        ({"select": 0.2}, "needs whole gradients"),
        ({"options": {}, "momentum": 0.5}, "only on a network's mini-batches"),
    ],
)
def test_what_a_solver_cannot_honour_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        train_on(patients(600, sites=numbered(3)), **SKETCHED | changes)
