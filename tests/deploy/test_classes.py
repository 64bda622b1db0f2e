"""Deployments with three classes, under the default policy."""

import dataclasses

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from fairhold.deploy.policy import Policy
from fairhold.deploy.protocol import Refusal, Refused
from fairhold.deploy.site.drill import Drill
from fairhold.deploy.site.preview import preview
from fairhold.settings import Settings
from fairhold.storage import pack

CLASSES = ("high", "low", "mid")


def people(rows, seed):
    random = np.random.default_rng(seed)
    sex, (x, y) = random.integers(2, size=rows), random.normal(size=(2, rows))
    logits = 2 * np.array([x + 0.3 * sex, y, -x - y]) + random.gumbel(size=(3, rows))
    band = np.array(CLASSES)[logits.argmax(axis=0)]
    proxy = sex + random.normal(0, 0.5, rows)
    return pl.DataFrame({"x": x + 0.3 * sex, "y": y, "proxy": proxy, "sex": sex, "band": band})


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Site a has three rows of a secret class, b has a class of its own, and c lacks one."""
    folder = tmp_path_factory.mktemp("classes")
    frames = {name: people(1200, seed) for seed, name in enumerate("abcde")}
    frames["a"][[0, 1, 2], "band"] = "zq-secret"
    frames["b"][list(range(60)), "band"] = "own"
    frames["c"] = frames["c"].filter(pl.col("band") != "mid")
    for name, frame in frames.items():
        frame.write_csv(folder / f"{name}.csv")
    return {name: folder / f"{name}.csv" for name in frames}


@pytest.fixture
def agreed():
    return {"label": "band", "multiclass": True, "sensitive": "sex"}


def test_protected_sites_learn_three_classes_and_name_no_rare_one(bench):
    sent = []
    bench.intercept = lambda name, instruction, reply: sent.append(reply) or reply
    run, fresh = bench.train(), people(40_000, 99)
    assert run.result.settings.protect
    assert run.model.schema.classes == CLASSES
    assert not any(client.excluded for client in run.result.clients)
    assert "the rows labelled 'own'" in " ".join(run.result.notes)
    assert b"zq-secret" not in b"".join(sent) + pack(run.result)
    predicted = np.asarray(run.model.predict(fresh))
    assert (predicted == fresh["band"].to_numpy()).mean() > 0.7
    rates = [[(predicted[fresh["sex"] == s] == c).mean() for c in CLASSES] for s in (0, 1)]
    assert np.ptp(rates, axis=0).max() < 0.06
    for site, _ in bench.sites.values():
        assert len(list(site.bundle.runs.glob("*/report.html"))) == 1


def test_a_declared_class_is_kept_and_a_sign_flipper_is_caught(bench):
    bench.sites["d"][0].drill = Drill("sign-flip")
    run = bench.train(classes=[*CLASSES, "own"], rounds=4)
    assert run.model.schema.classes == (*CLASSES, "own")
    assert [client.name for client in run.result.clients if client.excluded] == ["d"]


def test_a_site_of_one_class_can_preview(bench, tmp_path):
    site, _ = bench.sites["a"]
    people(600, 0).filter(pl.col("band") == "low").write_csv(tmp_path / "one.csv")
    table = dataclasses.replace(site.table, path=tmp_path / "one.csv")
    assert preview(site.bundle, table, "stratified").summary.classes == ("low",)


@pytest.mark.parametrize("multiclass", [False, True])
def test_a_policy_fixes_whether_each_value_is_a_class(multiclass):
    policy = Policy(label="band", multiclass=multiclass, sensitive=("sex",))
    policy.check(settings := policy.fill(Settings()))
    with pytest.raises(Refused) as refused:
        policy.check(replace(settings, multiclass=not multiclass))
    assert refused.value.refusal is Refusal.LABEL
