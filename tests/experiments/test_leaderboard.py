from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fairhold import InputError, Settings
from fairhold.experiments.job import BEHAVE, check_names
from fairhold.experiments.leaderboard import field
from fairhold.experiments.leaderboard.contest import Contest, hold_contest, make_plan
from fairhold.experiments.leaderboard.scores import Scores, against_oracle
from fairhold.experiments.leaderboard.standings import Standings
from fairhold.experiments.runner import Runner


def test_regret_floors_each_part_and_uses_the_oracle_of_the_same_split():
    rows = [
        ("oracle", "none", 0, 0.9, 0.00, 0.0, "gap"),
        ("oracle", BEHAVE, 0, 0.8, 0.05, 0.0, "gap"),
        ("oracle", BEHAVE, 1, 0.7, 0.90, 0.1, "training_gap"),
        ("rival", "ipm", 0, 0.85, 0.15, 0.0, "gap"),
        ("rival", "alie", 0, 0.6, 0.00, 0.0, "gap"),
        ("rival", "none", 0, 0.8, 0.20, 0.0, "gap"),
        ("rival", "ipm", 1, 0.7, 0.00, 0.5, "training_gap"),
    ]
    columns = ["method", "attack", "seed", "accuracy", "gap", "training_gap", "gap_from"]
    runs = pl.DataFrame(rows, schema=columns, orient="row")
    runs = runs.with_columns(federation=pl.lit("f"), training_ratio=0.5)
    scored = against_oracle(runs.with_columns(min_ratio=0.0))
    assert scored["overshoot"].to_list() == pytest.approx(runs["training_gap"] - 0.05)
    floored = against_oracle(runs.with_columns(min_ratio=0.8))
    assert floored["overshoot"].to_list() == pytest.approx([0.3] * 6 + [0.45])
    assert scored["regret"].to_list() == pytest.approx([0, 0, 0, 0.1, 0.2, 0.3, 0.4])


def test_the_field_names_what_exists():
    for method in field.RIVALS:
        check_names(Settings(method=method))
    for attack in field.ALL_ATTACKS[1:]:
        check_names(Settings(attack=attack))


def test_filters_and_missing_data(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRHOLD_DATA", str(tmp_path))
    plan = make_plan(range(100, 110), 2, only=["adult", "meps", "astral"], more_rivals=["krum"])
    assert [each.name for each in plan.federations] == ["adult"]
    assert plan.federations[0].methods == ("astral", "krum")
    assert plan.screening == range(100, 102)
    assert "meps.ahrq.gov" in plan.notes[0]
    with pytest.raises(InputError, match="FAIRHOLD_DATA"):
        make_plan(range(2), 1, only=["meps"])
    with pytest.raises(InputError, match="Did you mean 'heart'"):
        make_plan(range(2), 1, only=["haert"])


def test_a_contest_confirms_the_worst_and_checks_the_bound(table, tmp_path):
    settings = {"data": str(table), "label": "y", "sensitive": "sex", "clients": 5, "rounds": 8}
    rivals = ("fedavg", "median", "krum", "bulyan", "fltrust")
    small = field.Federation("small", "", 1, settings | {"alpha": 5}, ("stratified", *rivals))
    attacks = ["none", "label-flip", "ipm", "forge"]
    plan = Contest([small], range(100, 103), range(100, 101), attacks)
    scores = Scores(Runner(tmp_path, workers=0))
    scores.runner.prepare([])
    hold_contest(plan, scores)

    screened = scores.runs.filter(seed=100).drop_nulls("regret")
    leaders = set(screened.filter(attack="forge")["method"]) - {"stratified"}
    assert len(leaders) == 2
    for method in ("stratified", "fltrust", *leaders):
        runs = screened.filter(method=method)
        confirmed = scores.runs.filter(method=method, seed=102)["attack"].implode()
        assert (
            runs.filter(pl.col("attack").is_in(confirmed))["regret"].max() == runs["regret"].max()
        )

    standings = Standings(plan, scores)
    _, [(_, _, constant, best, helped)] = standings.headline()
    assert best.partition(":")[0] in leaders
    assert helped.startswith("fltrust")
    worst = scores.worst(small, "constant")[0]["attack"]
    runs = scores.runs.filter(method="constant", attack=worst)
    regrets = (runs["oracle_accuracy"] - runs["majority_accuracy"]).clip(0)
    assert constant == f"{np.mean(regrets.to_numpy()):.3f} ({np.percentile(regrets, 95):.3f})"
    assert "bulyan needs at least 7 clients" in standings.page()
    assert standings.violations().is_empty()

    bad = scores.runs.with_columns(
        bound=pl.col("training_gap") - 0.001, overshoot=0.011, verdict=pl.lit("certified")
    )
    unsound = Standings(plan, replace(scores, runs=bad))
    assert unsound.violations().height == scores.runs["training_gap"].count()
    n = bad.filter(pl.col("attack") != "none", method="stratified").height
    assert f"| stratified | {n} of {n} (100.0%) | {n} of {n} (100.0%) |" in unsound.page()
