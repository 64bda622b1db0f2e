"""The threshold is chosen on hard counts, whatever training left."""

from dataclasses import dataclass

import numpy as np
import pytest
from clinics import numbered, patients, train_on

from fairhold.attacks import ATTACKS, Attack
from fairhold.methods.stratified.tasks import HISTOGRAM

ROWS = patients(6000, sites=numbered(6))


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_a_run_that_is_cut_short_still_meets_the_target_and_is_not_beaten(rounds):
    result = train_on(ROWS, rounds=rounds, holdout=0).result
    assert result.bound <= 0.05
    assert result.accuracy >= result.evaluation.majority_accuracy


@pytest.mark.parametrize("commoner", ["no", "yes"])
def test_the_constant_model_gives_the_commoner_answer(commoner):
    other = {"no": "yes", "yes": "no"}[commoner]
    coin = np.random.default_rng(0).choice([commoner, other], len(ROWS), p=[0.8, 0.2])
    run = train_on(ROWS.with_columns(ill=coin))
    assert set(run.model.predict(ROWS)) == {commoner}
    assert run.result.bound == 0


@pytest.mark.parametrize("share", [0, 1])
def test_a_false_histogram_does_not_move_the_threshold(share, monkeypatch):
    @dataclass(frozen=True)
    class FalseHistogram(Attack):
        def falsify(self, scene, task, request, replies):
            if task is HISTOGRAM:
                rows = scene.clients.cohort.counts * (scene.clients.setup.strata.labels == share)
                replies["scores"][scene.attackers] = rows[scene.attackers][..., None]

    monkeypatch.setitem(ATTACKS, "lying", FalseHistogram)
    lied, true = (train_on(ROWS, attack=a).result for a in ("lying", "fairhold.attacks:Attack"))
    assert lied.accuracy == pytest.approx(true.accuracy, abs=0.01)
    assert lied.bound <= 0.05
