"""Deployments under the default policy, and with the coordinator's own anchors."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from deploy.rehearsal import EXACT, distance
from msgspec.structs import replace

from fairhold.deploy.coordinator import run as coordinator
from fairhold.deploy.site.bundle import Bundle
from fairhold.deploy.site.drill import Drill
from fairhold.errors import InputError
from fairhold.settings import parse_settings
from fairhold.simulation import simulate
from fairhold.storage import load_record, pack, save_record


class Killed(BaseException):
    pass


def afresh(bench, *leftovers):
    shutil.rmtree(bench.consortium.folder / "run")
    for name in bench.tables:
        for leftover in leftovers:
            (bench.consortium.bundle_of(name) / leftover).unlink()
        bench.restart(name)


def kill_after(bench, replies):
    left = iter(range(replies))

    def intercept(name, instruction, reply):
        if next(left, None) is None:
            bench.intercept = None
            raise Killed
        return reply

    bench.intercept = intercept
    return pytest.raises(Killed)


def test_a_killed_run_and_a_new_one_get_the_same_noise_until_the_secret_changes(bench):
    unbroken = bench.train(rounds=6)
    afresh(bench)
    with kill_after(bench, 23):
        bench.train(rounds=6)
    bench.restart("a")
    assert distance(bench.train(rounds=6).model.parameters, unbroken) == 0
    afresh(bench, "noise.secret")
    assert distance(bench.train(rounds=6).model.parameters, unbroken) > 0


def test_a_sign_flipper_is_caught(bench):
    bench.sites["b"][0].drill = Drill("sign-flip")
    result = bench.train(rounds=4).result
    assert [client.name for client in result.clients if client.excluded] == ["b"]


def test_a_method_that_cannot_be_protected_is_refused_before_any_site_is_asked(bench):
    with pytest.raises(InputError, match="protect = false"):
        bench.train(method="fedavg")
    assert not bench.events


def test_sites_are_compared_as_in_a_simulation(bench, tmp_path):
    table = pl.read_csv(bench.tables["c"]).with_columns(pl.col("age") * 12)
    table.write_csv(path := tmp_path / "c.csv")
    bench.tables["c"] = path
    bench.restart("c")
    data = [str(each) for each in bench.tables.values()]
    simulated = simulate(parse_settings(EXACT | {"data": data, "rounds": 1})).model.schema.notes
    deployed = bench.train(rounds=1).result.notes
    found = [note for note in simulated if "'age'" in note]
    assert found and sum("'age'" in note for note in deployed) == len(found)


@pytest.mark.parametrize("agreed", [EXACT])
def test_anchors_stay_with_the_coordinator_and_act_as_in_a_simulation(bench, tmp_path):
    rows = pl.concat(pl.read_csv(path) for path in bench.tables.values())
    rows.group_by("sex", "income").agg(share=pl.len() / len(rows)).write_csv(tmp_path / "own.csv")
    rows.drop("income").write_csv(tmp_path / "own-rows.csv")
    data = {"data": [str(each) for each in bench.tables.values()]}
    plain = simulate(parse_settings(EXACT | data | {"rounds": 4}))
    for anchor in (
        {"trust": "a", "population": str(tmp_path / "own.csv")},
        {"reference": str(tmp_path / "own-rows.csv")},
    ):
        deployed = bench.train(rounds=4, **anchor).model.parameters
        anchored = simulate(parse_settings(EXACT | data | anchor | {"rounds": 4}))
        assert distance(deployed, anchored) < 1e-4 < distance(deployed, plain)
        afresh(bench)
    logged = pack([entry.settings for entry in bench.sites["a"][0].bundle.journal.entries()])
    assert b"own" not in logged


def test_a_policy_of_format_1_protects():
    assert Bundle(Path(__file__).parents[1] / "fixtures/version-1/site").policy.protect


def test_a_plan_of_format_1_goes_on_with_its_schema(bench):
    with kill_after(bench, 23):
        bench.train(rounds=6, model="logistic")
    path = bench.consortium.folder / "run" / coordinator.PLAN_FILE
    plan = load_record(path, "plan", coordinator.VERSION, coordinator.Outset)
    earlier = dataclasses.replace(plan, settings=replace(plan.settings, protect=None))
    save_record(path, "plan", 1, earlier)
    run = bench.train(rounds=6)
    assert run.model.schema == plan.schema and np.isfinite(run.model.parameters).all()
    tasks = [entry.task for entry in bench.sites["a"][0].bundle.journal.entries()]
    assert tasks.count("summary") == 1
