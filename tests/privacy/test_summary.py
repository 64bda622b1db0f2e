"""What a private summary names, and what it gets right without being told any range."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from clinics import patients, train_on
from privacy.lone_site import Watched, curator_for, plan_for, seeded, sites_of
from scipy import stats

from fairhold.errors import InputError
from fairhold.privacy import summary as module
from fairhold.storage import pack

TABLE = patients(6000)


def summary_of(frame, seed=0, **changes):
    return curator_for(seeded(seed), **changes).summarise(sites_of(frame, **changes))[0]


def columns_of(frame, **changes):
    return {each.name: each for each in summary_of(frame, **changes).columns}


@pytest.mark.parametrize(("centre", "scale"), [(0, 1e-9), (-3e40, 1e40), (170, 10), (5, 1e6)])
def test_the_centre_and_scale_need_no_bounds(centre, scale):
    values = np.random.default_rng(0).normal(centre, scale, len(TABLE))
    values[0] = 1e99
    column = columns_of(TABLE.with_columns(x=values))["x"]
    assert column.mean == pytest.approx(centre, abs=0.3 * scale)
    assert column.deviation == pytest.approx(scale, rel=0.3)


def test_kinds_come_from_the_common_values():
    rows = np.arange(len(TABLE))
    days = [str(date(2000, 1, 1) + timedelta(int(row))) for row in rows]
    frame = TABLE.with_columns(
        day=pl.Series(days),
        ward=rows % 3,
        dose=pl.Series(["unwell", *map(str, rows[1:] % 3)]),
        half=pl.Series(np.where(rows % 2, np.nan, 7.5 + rows % 5)),
        remark=pl.Series([f"note {row}" for row in rows]),
        once=pl.Series([1.0] + [None] * (len(rows) - 1)),
        patient_id=rows % 2,
    )
    columns = columns_of(frame, categorical=("ward",))
    kinds = dict.fromkeys(["height", "marker", "dose", "half"], "number")
    kinds |= {"day": "date", "pain": "category", "ward": "category"}
    assert {name: each.kind for name, each in columns.items()} == kinds
    assert columns["half"].present == pytest.approx(3000, abs=100)
    assert columns["ward"].categories.keys() == {"0", "1", "2"}


def test_nothing_that_a_few_rows_hold_is_named():
    odd = TABLE.head(3).with_columns(sex=pl.lit("Q7"), pain=pl.lit("Q7"), ill=pl.lit("Q7"))
    spelt = TABLE.head(1).with_columns(sex=pl.lit("f"), pain=pl.lit("DULL"), ill=pl.lit("YES"))
    for seed in range(5):
        summary = summary_of(pl.concat([spelt, odd, TABLE]), seed, positive="yes")
        assert set(summary.combinations) == {("F",), ("M",)}
        assert summary.classes == ("no", "yes")
        assert b"Q7" not in pack(summary) and b"DULL" not in pack(summary)


def test_a_lone_row_passes_a_threshold_no_more_often_than_delta_allows(monkeypatch):
    polls, tally = [], module.Poll.tally
    monkeypatch.setattr(module.Poll, "tally", lambda *a: polls.append(a[0]) or tally(*a))
    curator_for(Watched()).summarise(sites_of(TABLE))
    chance = sum(stats.norm.sf(np.floor(p.threshold) + 0.5, 1, p.deviation) for p in polls)
    slip = plan_for().summary.slip
    assert 0.3 * slip < chance <= slip


def test_many_rows_in_unnamed_groups_get_a_stratum_of_their_own():
    groups = [f"g{row % 100}" if row < 1000 else "big" for row in range(len(TABLE))]
    summary = summary_of(TABLE.with_columns(sex=pl.Series(groups)))
    assert summary.combinations == [("big",), (None,)]


def test_a_column_of_row_numbers_must_be_dropped_by_name():
    with pytest.raises(InputError, match=r"'line' looks like a numbering.*--drop"):
        sites_of(TABLE.with_row_index("line"))


def test_tables_too_small_to_name_anything_are_told_to_declare_a_schema():
    with pytest.raises(InputError, match="Declare the schema"):
        train_on(TABLE.head(48), privacy_epsilon=3.0)
