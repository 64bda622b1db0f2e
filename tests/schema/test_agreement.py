import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fairhold.data.encoding import encode_sites
from fairhold.data.sites import sites_from_frame
from fairhold.data.summaries import summarise
from fairhold.schema.agreement import agree
from fairhold.schema.definition import Schema
from fairhold.schema.summary import ColumnSummary, Summary

ROW = pl.int_range(pl.len())


@pytest.fixture
def sites(patients, settings):
    """Hospital a alone has an eye ward and a third group."""
    own = (pl.col("site") == "a") & (ROW < 100)
    frame = patients.with_columns(
        ward=pl.when(own).then(pl.lit("Eye")).otherwise("ward"),
        sex=pl.when(ROW == 0).then(pl.lit("Other")).otherwise("sex"),
    )
    return sites_from_frame(frame, settings())


def assert_unharmed(sites, lies):
    """With the lies of up to two more clients, all that the honest five need is still there."""
    honest = summarise(sites)
    schema = agree([*honest, *lies], sites.settings, 2)
    assert schema == agree([*lies, *reversed(honest)], sites.settings, 2)
    assert msgspec.json.decode(msgspec.json.encode(schema), type=Schema) == schema
    assert schema.columns == ("age", "weight", "ward")
    assert (schema.label, schema.classes) == ("ill", ("no", "yes"))
    assert {"eye", "heart", "lung", "skin"} <= schema.categories[0].slots.keys()
    assert {("female",), ("male",), ("other",)} <= schema.combination_index.keys()
    weight = schema.quantities[1]
    assert 77 < weight.centre < 83
    assert 10 < weight.scale < 14
    assert schema.width < 330
    assert len(schema.strata) < 240
    assert ((schema.frequencies >= 0) & (schema.frequencies <= 1)).all()
    assert schema.frequencies[schema.feature_names.index("ward=Heart")] > 0.15
    assert np.isfinite(encode_sites(sites, schema)[0].features.dense).all()
    return schema


names = st.sampled_from(["age", "AGE", "weight", "ward", "ill", "heart", "Male", "", "x" * 999])
names |= st.text(max_size=3)
counts = st.sampled_from([-1, 0, 5, 90, 10**11, 10**400])
figures = st.none() | st.floats()
columns = st.builds(
    ColumnSummary,
    names,
    st.sampled_from(["number", "date", "category"]),
    counts,
    figures,
    figures,
    st.dictionaries(names, counts, max_size=3),
)
summaries = st.builds(
    Summary,
    counts,
    st.lists(columns, max_size=5),
    st.lists(st.lists(st.none() | names, max_size=2).map(tuple), max_size=3),
    names,
    st.tuples(st.none() | names, st.none() | names),
)


@given(lie=summaries, other=st.none() | summaries)
@hypothesis_settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
def test_no_summary_wrecks_the_schema(sites, lie, other):
    assert_unharmed(sites, [lie, other or lie])


@pytest.mark.parametrize(("mean", "deviation"), [(1e99, 0), (-1e9, 1e99), (80, 0), (np.nan, -1)])
def test_false_moments_with_a_huge_count(sites, mean, deviation):
    lie = summarise(sites)[1]
    weight = ColumnSummary("weight", "number", 10**11, mean, deviation)
    assert_unharmed(sites, [replace(lie, rows=10**11, columns=[weight])] * 2)


def test_a_flood_displaces_only_itself(sites):
    lie = Summary(
        rows=10**11,
        columns=[
            ColumnSummary("ward", "category", categories={f"!{i}": 10**6 for i in range(50_000)}),
            *(ColumnSummary(f"new {i}", "number", 9, 0.0, 1.0) for i in range(6_000)),
        ],
        combinations=[(f"!{i}",) for i in range(5_000)],
        label="ill",
        classes=("yes", "no"),
    )
    schema = assert_unharmed(sites, [lie, lie])
    assert len(" ".join(schema.notes)) < 1_500


def test_with_no_liar_the_scaling_is_the_pooled_one(patients, federate):
    frame = patients.with_columns(pl.col("weight") + 30 * (pl.col("site") == "a"))
    _, schema = federate(frame, tolerate=0, holdout=0)
    weight = schema.quantities[1]
    assert weight.centre == pytest.approx(frame["weight"].mean(), abs=0.5)
    assert weight.scale == pytest.approx(frame["weight"].std(), abs=0.5)


def test_a_number_that_varies_at_one_site_only_is_kept(patients, federate):
    _, schema = federate(patients.with_columns(dose=(pl.col("site") == "a") * pl.col("weight")))
    assert schema.quantities[2].name == "dose"
    assert 50 < schema.quantities[2].scale < 100


def test_sites_keep_hundreds_of_their_own_categories(settings):
    frame = pl.DataFrame({"postcode": np.arange(15_000) // 5}).with_columns(
        ill=ROW % 2, sex=ROW % 3, site=ROW // 3_000
    )
    sites = sites_from_frame(frame, settings(categorical=("postcode",), holdout=0))
    assert agree(summarise(sites), sites.settings, 2).width == 3_001


@pytest.mark.parametrize(
    ("factor", "noted"), [(1000, True), (0.01, True), (2.2046, True), (1.2, False)]
)
def test_a_column_in_other_units_at_one_client_is_noted(patients, federate, factor, noted):
    scale = pl.when(pl.col("site") == "b").then(factor).otherwise(1)
    notes = federate(patients.with_columns(pl.col("weight") * scale))[1].notes
    assert (
        any("'weight'" in note and "at 'b'" in note and "units" in note for note in notes) == noted
    )
