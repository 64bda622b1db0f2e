import msgspec
import numpy as np
import polars as pl
import pytest

from fairhold.data.sites import sites_from_frame
from fairhold.data.summaries import summarise
from fairhold.errors import InputError
from fairhold.schema.summary import Summary

ROW = pl.int_range(pl.len())


def test_figures_are_the_training_rows_to_two_digits_of_the_spread(patients, settings):
    sites = sites_from_frame(patients, settings())
    for client, summary in enumerate(summarise(sites)):
        own = patients.filter((sites.client == client) & ~sites.held_out)
        _, weight, ward = summary.columns
        assert summary.rows == own.height == 90
        assert weight.mean == round(own["weight"].mean())
        assert weight.deviation == round(own["weight"].std(ddof=0))
        assert ward.categories == dict(own["ward"].value_counts().rows())
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(summary), type=Summary) == summary


def test_markers_stay_at_the_site(patients, settings):
    few = (pl.col("site") == "a") & (ROW < 20)
    frame = patients.with_columns(
        ward=pl.when(few).then(pl.lit("MARKER")).otherwise("ward"),
        weight=pl.when(few).then(987654).otherwise("weight"),
        rare=pl.when(few).then(987654),
        name=pl.format("MARKER{}", ROW),
        patient_id=pl.format("MARKER{}", ROW % 10),
    )
    sent = msgspec.json.encode(summarise(sites_from_frame(frame, settings(holdout=0))))
    assert b"MARKER" not in sent
    assert b"9876" not in sent


@pytest.mark.parametrize(("min_rows", "named"), [(5, True), (6, False)])
def test_the_threshold_is_on_the_clients_own_rows(patients, settings, min_rows, named):
    five_each = ROW < 25
    frame = patients.select(
        "sex", "ill", "site", x=pl.when(five_each).then(ROW), kind=pl.when(five_each).then("site")
    )
    for summary in summarise(sites_from_frame(frame, settings(holdout=0)), min_rows):
        x, kind = summary.columns
        assert (x.mean is not None) == bool(kind.categories) == named


def test_too_many_categories_are_refused_at_the_client(settings):
    frame = pl.DataFrame({"code": np.arange(100_005) // 5}).with_columns(
        ill=ROW % 2, sex=ROW % 3, site=0
    )
    with pytest.raises(InputError, match="'code' has 20,001 categories"):
        summarise(sites_from_frame(frame, settings(categorical=("code",), holdout=0)))
