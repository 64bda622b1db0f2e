from dataclasses import replace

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
    scored = against_oracle(runs.with_columns(federation=pl.lit("f"), honest_excluded=0))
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
    assert (plan.methods, plan.screening) == (["astral", "krum"], range(100, 102))
    assert "meps.ahrq.gov" in plan.notes[0]
    with pytest.raises(InputError, match="FAIRHOLD_DATA"):
        make_plan(range(2), 1, only=["meps"])
    with pytest.raises(InputError, match="Did you mean 'heart'"):
        make_plan(range(2), 1, only=["haert"])


def test_a_contest_confirms_the_worst_and_checks_the_bound(table, tmp_path):
    settings = {"data": str(table), "label": "y", "sensitive": "sex", "clients": 5, "rounds": 8}
    small = field.Federation("small", 1, settings | {"alpha": 5})
    rivals = ["fedavg", "median", "bulyan", "fltrust"]
    plan = Contest([small], ["stratified", *rivals], range(2), range(1), field.COMMON_ATTACKS)
    scores = Scores(Runner(tmp_path, workers=0))
    scores.runner.prepare([])
    hold_contest(plan, scores)

    for method in ("stratified", "fedavg", "median", "fltrust"):
        runs = scores.runs.filter(pl.col("attack") != BEHAVE, method=method)
        screened = runs.filter(seed=0)
        assert set(screened["attack"]) == set(field.COMMON_ATTACKS)
        confirmed = screened.filter(pl.col("attack").is_in(runs.filter(seed=1)["attack"].implode()))
        assert confirmed["regret"].max() == screened["regret"].max()
    assert scores.worst(small, "stratified")[0]["runs"] == 2

    standings = Standings(plan, scores)
    _, [(_, _, best, _, _, helped)] = standings.headline()
    assert best.startswith(("fedavg", "median"))
    assert helped.startswith("fltrust")
    assert "bulyan needs at least 7 clients" in standings.page()
    assert standings.violations().is_empty()
    unsound = replace(scores, runs=scores.runs.with_columns(bound=pl.col("training_gap") - 0.001))
    assert Standings(plan, unsound).violations().height == scores.runs["training_gap"].count()
