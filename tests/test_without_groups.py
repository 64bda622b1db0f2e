"""Runs with no sensitive attribute, which must claim nothing about fairness."""

import re

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from fairhold.cli.summary import show_run
from fairhold.errors import InputError
from fairhold.experiments.sweeping import sweep
from fairhold.report import render_card, render_report
from fairhold.settings import Settings
from fairhold.simulation import simulate

TOLD = "No fairness was asked for"
CLAIMS = re.compile(r"\b(gaps?|certified|target|worst case|parity|to be fair)\b", re.IGNORECASE)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 3))
    y = x.sum(axis=1) + random.logistic(size=len(x)) / 2 > 0
    path = tmp_path_factory.mktemp("plain") / "table.csv"
    pl.DataFrame(x, schema=["a", "b", "c"]).with_columns(y=y).write_csv(path)
    return Settings(data=(str(path),), label="y", model="logistic", seed=100)


@pytest.mark.parametrize("method", ["median", "stratified"])
def test_a_run_learns_under_attack_and_claims_no_fairness(settings, method, capsys, tmp_path):
    run = simulate(replace(settings, method=method, attack="sign-flip"))
    result = run.result
    assert result.accuracy > 0.8
    assert (result.verdict, result.estimate, result.new_bound) == ("unmeasured", None, None)
    assert result.gaps == {}
    assert {each.bound for each in (result, *result.history)} == {1}
    show_run(run, tmp_path)
    page = re.sub(r"<style.*?</style>|<.*?>", " ", render_report(result, run.model), flags=re.S)
    for text in (capsys.readouterr().out, page, render_card(result, run.model)):
        assert TOLD in text
        assert "sensitive" in text
        assert not CLAIMS.search(text)


def test_a_private_run_needs_no_groups(settings):
    pytest.importorskip("dp_accounting")
    result = simulate(replace(settings, privacy_epsilon=8.0, clients=3)).result
    assert result.verdict == "unmeasured"
    assert result.accuracy > 0.7


@pytest.mark.parametrize(
    "changes",
    [
        {"max_gap": 0.02},
        {"min_ratio": 0.8},
        {"metric": "equalized-odds"},
        {"method": "fairfed"},
        {"method": "micro-aggregation"},
        {"attack": "group-flip"},
    ],
)
def test_what_needs_groups_asks_for_them(settings, changes):
    with pytest.raises(InputError, match="--sensitive"):
        simulate(replace(settings, **changes))


def test_a_sweep_shows_no_gap(settings, tmp_path):
    grid = {"data": settings.data[0], "label": "y", "method": "median", "rounds": 2, "seed": 100}
    table = sweep(grid, tmp_path, workers=0).table
    assert table.select("gap", "bound", "verdict", "error").row(0) == (
        None,
        None,
        "unmeasured",
        None,
    )
    page = (tmp_path / "report.html").read_text()
    assert TOLD in page
    assert ">Gap<" not in page
    assert [each.name for each in (tmp_path / "plots").iterdir()] == ["heat-map-1.png"]
