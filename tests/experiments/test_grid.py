from pathlib import Path

import pytest

from fairhold import InputError
from fairhold.experiments.grid import expand


def cells(**grid):
    return expand({"data": "adult"} | grid, Path("/grids"))


def test_any_setting_is_an_axis():
    found = cells(**{"max-gap": [0.01, 0.1], "clients": [4, 6, 8], "alpha": 2, "seeds": 2})
    assert list(found[0].labels) == ["data", "method", "attack", "max_gap", "clients", "seed"]
    settings = [cell.job.settings for cell in found]
    assert len({(each.max_gap, each.clients, each.seed) for each in settings}) == len(found) == 12
    assert {each.alpha for each in settings} == {2}


def test_a_setting_that_is_a_list_takes_lists_to_be_an_axis():
    assert [c.job.settings.sensitive for c in cells(sensitive=["a", "b"])] == [("a", "b")]
    assert [c.job.settings.sensitive for c in cells(sensitive=[["a"], ["b"]])] == [("a",), ("b",)]


def test_an_option_multiplies_only_the_runs_that_use_it():
    found = cells(methods=["fedavg", "ndc+fcfl"], options={"ndc": {"threshold": [1, 2]}})
    assert [cell.labels["ndc.threshold"] for cell in found] == [None, 1, 2]
    assert [cell.job.settings.options.get("ndc.threshold") for cell in found] == [None, 1, 2]


def test_a_clean_run_tolerates_as_many_as_the_attacked_one():
    clean, attacked = (cell.job.settings for cell in cells(attacks=["none", "ipm"], attackers=4))
    assert clean.tolerated(10) == attacked.tolerated(10) == 4


def test_set_ups_win_over_the_top_and_paths_start_from_the_grid():
    own = {"sites": {"data": ["a.csv", "b.csv"], "label": "y", "positive": 1, "holdout": 0}}
    first, second = cells(
        data=["sites", "adult-non-white-site"], holdout=0.5, method="my.py:rule", setups=own
    )
    assert first.job.settings.data == ("/grids/a.csv", "/grids/b.csv")
    assert first.job.settings.method == "/grids/my.py:rule"
    assert first.labels["method"] == "my.py:rule"
    assert (first.job.settings.holdout, second.job.settings.holdout) == (0, 0.5)
    assert "race" in second.job.outlier


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"metods": ["rfa"]}, "Did you mean 'methods'"),
        ({"method": "rfa", "methods": ["rfa"]}, "Keep one"),
        ({"methods": []}, "is empty"),
        ({"methods": [3]}, "'method' is not valid"),
        ({"seeds": 0}, "is empty"),
        ({"seeds": 10**12}, "the limit is"),
        ({"alpha": [1, -1]}, "'alpha' is not valid"),
        ({"attackers": 2}, "need an attack"),
        ({"method": "ndc", "options": {"ncd.threshold": 1}}, "Did you mean 'ndc'"),
        ({"options": 3}, "must be a table"),
        ({"shares": "true"}, "'shares' must be"),
        ({"shares": "all", "population": "p.csv"}, "Keep one"),
        ({"setups": {"x": {"label": "y"}}}, "names no data"),
        ({"setups": {"x": {"data": "adult", "method": "rfa"}}}, "Move 'method'"),
        ({"data": "x", "alpha": [1, 2], "setups": {"x": {"data": "a", "alpha": 3}}}, "is an axis"),
        ({"data": ["adult"], "setups": {"x": {"data": "adult"}}}, "not listed in 'data'"),
    ],
)
def test_mistakes_are_refused(grid, message):
    with pytest.raises(InputError, match=message):
        cells(**grid)
