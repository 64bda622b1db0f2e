"""Every method either learns more than two classes, or refuses them before the census."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from grades import graded, train_classes
from methods.toy import PIPELINES
from scipy.special import softmax

from fairhold.cli.list import command
from fairhold.coordinator import training
from fairhold.errors import InputError
from fairhold.methods import BINARY_ONLY, build_method
from fairhold.methods.fair.reweighing import reweighing
from fairhold.methods.robust.fedinv import invert
from fairhold.settings import Settings

RUNNING = [name for name in PIPELINES if name not in BINARY_ONLY]
ROBUST = [name for name in RUNNING if build_method(Settings(method=name)).robust]
LOUD = {"sign-flip.scale": 20}


def train(method, frame=None, **changes):
    values = {"rounds": 100 if "fcfl" in method else 8, "tolerate": 1} | changes
    return train_classes(frame, method=method, **values).result


@cache
def undefended():
    return train("fedavg")


@pytest.mark.parametrize("method", RUNNING)
def test_it_learns_three_classes(method):
    assert train(method, max_gap=0.5).accuracy > 0.8  # the commonest class has 0.39


@pytest.mark.parametrize("method", [*BINARY_ONLY, "multi-krum+fedfb"])
def test_or_it_refuses_before_any_count_is_asked_for(method, monkeypatch):
    monkeypatch.setattr(training, "run_rounds", pytest.fail)
    with pytest.raises(InputError, match="is defined only for two classes, and the label has 3"):
        train(method)


def test_the_list_marks_what_refuses():
    lines = CliRunner().invoke(command).output.splitlines()
    marked = {line.split()[0] for line in lines if " (2)" in line}
    assert marked == {*BINARY_ONLY, "false-scores"}


def test_sign_flip_ruins_the_mean():
    assert train("fedavg", attack="sign-flip", options=LOUD).accuracy < 0.4


# FoolsGold is made for attackers that resemble each other more than honest clients do.
@pytest.mark.parametrize("method", [name for name in ROBUST if name != "foolsgold"])
def test_a_robust_stage_resists_it(method):
    trusted = {"monna.own": 1} if method == "monna" else {}
    result = train(method, attack="sign-flip", options=LOUD | trusted)
    assert not result.clients[1].attacker
    assert result.accuracy > 0.75


@pytest.mark.parametrize(
    "method", ["local-reweighing", "global-reweighing", "fairfed", "guardfed", "astral", "fcfl"]
)
def test_a_mitigation_narrows_the_largest_gap(method):
    assert train(method).gaps["sex"] < undefended().gaps["sex"] - 0.02


@pytest.mark.parametrize("metric", ["spd", "equalized-odds"])
@pytest.mark.parametrize(
    "method", ["fltrust", "fedinv", "fairfed", "fcfl", "fairfl", "ditto", "contribution-index"]
)
def test_it_copes_with_many_classes_of_which_a_site_lacks_most(method, metric):
    frame = graded(classes=6).filter((pl.col("site") != "a") | (pl.col("grade") == "class 0"))
    result = train(method, frame, metric=metric, max_gap=0.9, model="additive", rounds=5)
    assert result.accuracy > result.evaluation.majority_accuracy
    assert not any("In round" in (client.reason or "") for client in result.clients)


@pytest.mark.parametrize("method", ["fltrust", "q-ffl", "ditto", "contribution-index"])
def test_it_trains_a_network_with_no_groups(method):
    assert train(method, sensitive=(), model="mlp").accuracy > 0.7


def test_dittos_shared_accuracy_is_each_clients_own():
    result = train("ditto", holdout=0.0)
    found = result.details["ditto"]["clients"]
    for client in result.clients:
        assert found[client.name]["shared_accuracy"] == pytest.approx(client.accuracy, abs=1e-3)
        assert found[client.name]["personal_accuracy"] > 0.7


def test_the_contribution_index_shows_a_harmful_client():
    options = {"contribution-index.variant": "one-round"}
    result = train("contribution-index", attack="sign-flip", options=options)
    found = result.details["contribution-index"]["clients"]
    assert [found[client.name]["contribution"] < 0 for client in result.clients] == [
        client.attacker for client in result.clients
    ]


@pytest.mark.parametrize("commonest", range(3))
def test_constant_gives_the_commonest_class_whatever_counts_are_claimed(commonest):
    frame = graded()
    frame = pl.concat([frame, frame.filter(grade=f"class {commonest}")])
    result = train("constant", frame, attack="skew-positive", tolerate=3)
    assert result.accuracy == pytest.approx(result.evaluation.majority_accuracy)
    assert result.gaps == {"sex": 0}


def test_reweighing_makes_group_and_class_independent():
    rows = np.array([30, 10, 5, 2, 40, 13])
    table = rows.reshape(2, 3)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / rows.sum()
    np.testing.assert_allclose(rows * reweighing(rows, 3), expected.ravel())


def test_fedinv_finds_rows_that_give_a_softmaxs_gradient():
    random = np.random.default_rng(0)
    table, gradients = random.normal(size=(6, 3)), 0.05 * random.normal(size=(2, 6, 3))
    gradients -= gradients.mean(axis=2, keepdims=True)
    start = np.c_[random.normal(size=(8, 5)) / 2, np.full((8, 3), 1 / 3)]
    rows = invert(table.ravel(), gradients.reshape(2, -1), start, 400, 0.5, 3)
    features = np.concatenate([rows[..., :5], np.ones((2, 8, 1))], axis=2)
    residuals = softmax(features @ table, axis=2) - rows[..., 5:]
    np.testing.assert_allclose(features.swapaxes(1, 2) @ residuals / 8, gradients, atol=3e-3)
