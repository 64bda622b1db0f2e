import datetime

import numpy as np
import polars as pl
import pytest

from fairhold.data.encoding import encode_sites
from fairhold.data.sites import load_site, load_sites, sites_from_frame
from fairhold.data.summaries import summarise
from fairhold.errors import InputError
from fairhold.schema.agreement import agree

ROW = pl.int_range(pl.len())


def where(condition, value, column):
    return pl.when(condition).then(pl.lit(value)).otherwise(column).alias(column)


@pytest.fixture
def files(tmp_path, patients, settings):
    """Save a file for each hospital, changing those that are named."""

    def save(**changes):
        for (name,), table in patients.partition_by("site", as_dict=True).items():
            changes.get(name, lambda same: same)(table.drop("site")).write_csv(
                tmp_path / f"{name}.csv"
            )
        return settings(data=tuple(map(str, tmp_path.glob("*.csv"))), client_column=None)

    return save


def test_a_deployed_site_has_the_simulations_split_summary_and_rows(files):
    settings = files(b=lambda table: table.select(reversed(table.columns)))
    sites = load_sites(settings)
    summaries = summarise(sites)
    schema = agree(summaries, settings, 1)
    together = encode_sites(sites, schema)
    assert sites.names == tuple("abcde")
    assert sorted(sites.hashes) == [f"{name}.csv" for name in "abcde"]
    for index, path in enumerate(sorted(settings.data)):
        alone = load_site(path, sites.names[index], settings)
        assert summarise(alone) == [summaries[index]]
        for own, cohort in zip(encode_sites(alone, schema), together, strict=True):
            expected = cohort.select(np.array([index]))
            assert np.array_equal(own.counts, expected.counts)
            assert np.array_equal(own.features.matrix(), expected.features.matrix())


def test_files_equal_a_client_column_whatever_their_spelling(files, patients, federate):
    settings = files(
        a=lambda table: table.with_columns(pl.col("sex", "ward", "ill").str.to_uppercase()),
        b=lambda table: table.with_columns(pl.col("sex") + " ").rename(str.upper),
        c=lambda table: table.select(reversed(table.columns)).with_columns(pl.col("ill") == "yes"),
    )
    sites = load_sites(settings)
    schema = agree(summarise(sites), sites.settings, 1)
    one_table, expected = federate(patients)
    assert schema == expected
    assert np.array_equal(
        encode_sites(sites, schema)[0].features.matrix(),
        encode_sites(one_table, schema)[0].features.matrix(),
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (pl.col("sex").str.head(1), "'Female', 'Male' at 'a', 'b', 'd', 'e', but 'F', 'M' at 'c'"),
        (pl.lit("heavy").alias("weight"), r"'weight' holds text in c\.csv \('heavy'\)"),
        (pl.col("ill").replace({"yes": "sick"}), r"c\.csv.*'ill'.*--positive"),
    ],
)
def test_a_site_that_codes_a_column_otherwise_is_named(files, change, cause):
    with pytest.raises(InputError, match=cause):
        load_sites(files(c=lambda table: table.with_columns(change)))


def test_a_column_that_one_site_lacks_is_missing_there(files):
    sites = load_sites(files(e=lambda table: table.drop("weight")))
    schema = agree(summarise(sites), sites.settings, 1)
    cohort, _ = encode_sites(sites, schema)
    flags = cohort.features.dense[:, schema.feature_names.index("weight (missing)")]
    assert np.array_equal(flags, cohort.client == 4)
    assert "'weight'" in schema.notes[0]


def test_two_files_of_one_name_are_refused(settings):
    with pytest.raises(InputError, match="both be the client 'x'"):
        load_sites(settings(data=("north/x.csv", "south/x.csv.gz")))


def test_missing_labels_and_groups_are_counted_and_named(patients, federate):
    frame = patients.with_columns(where(ROW < 3, None, "ill"), where(ROW >= 593, " ? ", "sex"))
    sites, schema = federate(frame, holdout=0)
    assert sites.notes[0] == "Left out fewer than 5 rows with no 'ill'."
    assert "'sex' is missing in 7 rows" in sites.notes[1]
    (sex,) = schema.strata.attributes
    counts = encode_sites(sites, schema)[0].counts.sum(axis=0)
    assert sex.groups == ("Female", "Male")
    assert (counts.sum(), counts[sex.group_of_stratum < 0].sum()) == (597, 7)


def test_columns_that_are_no_features_are_left_out_aloud(patients, federate):
    frame = patients.with_columns(
        PatientID=ROW * 7919,
        line=ROW + 1,
        remark=pl.format("seen on visit {}", ROW),
        blank=None,
        planet=pl.lit("Earth"),
        legs=2,
        born=pl.format("{}/03/1980", ROW % 28 + 1),
        seen=pl.lit(datetime.date(2020, 1, 1)) + pl.duration(days=ROW % 50),
    )
    sites, schema = federate(frame)
    assert schema.columns == ("age", "weight", "born", "seen", "ward")
    assert [each.date for each in schema.quantities] == [False, False, True, True]
    said = " ".join(sites.notes + schema.notes)
    assert all(repr(name) in said for name in frame.columns[patients.width :])


@pytest.mark.parametrize(
    "leak",
    [
        pl.col("ill").replace({"yes": "treated", "no": "sent home"}),
        (pl.col("ill") == "yes") * 100 + pl.col("weight"),
        pl.when(pl.col("ill") == "yes").then("weight"),
    ],
)
def test_a_leak_is_pointed_out(patients, settings, leak):
    assert not sites_from_frame(patients, settings()).notes
    (note,) = sites_from_frame(patients.with_columns(later=leak), settings()).notes
    assert "almost perfectly from 'later' alone" in note


@pytest.mark.parametrize(
    ("values", "positive", "classes"),
    [
        ([0.0, 1.0], None, ("0", "1")),
        ([False, True], None, ("False", "True")),
        (["-", "+"], "+", ("-", "+")),
        (["<=50K", ">50K"], ">50k.", ("<=50K", ">50K")),
        ([0, 3], "1..4", ("not 1..4", "1..4")),
        (["mild", "grave", "none"], "grave", ("not grave", "grave")),
    ],
)
def test_labels(patients, federate, values, positive, classes):
    place = np.arange(600) % len(values)
    frame = patients.with_columns(ill=pl.Series(values).gather(place))
    sites, schema = federate(frame, positive=positive)
    assert schema.classes == classes
    assert np.array_equal(sites.sources[0].labels, place == 1)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ([], {"label": "il"}, "Did you mean 'ill'"),
        ([], {"label": None}, "--label"),
        ([], {"label": "ward"}, "--positive"),
        ([], {"positive": "yse"}, "Did you mean 'yes'"),
        ([], {"sensitive": ("sex", "Sex")}, "twice"),
        ([], {"sensitive": ("ill",)}, "both the label"),
        ([], {"sensitive": ("sex=Mael",)}, "Did you mean 'Male'"),
        ([], {"sensitive": ("sex=1..2",)}, "should hold numbers"),
        ([], {"sensitive": ("age=60..30",)}, "lower end first"),
        ([], {"sensitive": ("age=100..",)}, "no value in the range"),
        ([], {"sensitive": ("weight",)}, "limit is 1,024"),
        ([], {"drop": ("wieght",)}, "Did you mean 'weight'"),
        ([], {"client_column": "", "clients": 301}, "cannot give 301 clients"),
        ([], {"drop": ("age", "weight", "ward")}, "No column is left"),
        (pl.lit("yes").alias("ill"), {}, "only one class"),
        (pl.lit("Male").alias("sex"), {}, "only the group 'Male'"),
        (where(ROW == 0, None, "site"), {}, "names no client in 1 row"),
        (where(ROW == 4, "<40", "weight"), {}, "'weight'.*row 5 has '<40'"),
        (pl.format("{}/02/2024", ROW % 12 + 1).alias("day"), {}, "'day'.*day or the month"),
        (pl.concat_list("age").alias("ages"), {}, "'ages' holds List"),
    ],
)
def test_refusals(patients, federate, change, options, cause):
    with pytest.raises(InputError, match=cause):
        federate(patients.with_columns(change), **options)


def test_limits_on_columns_and_clients(settings):
    wide = pl.DataFrame(np.eye(2, 5_001)).with_columns(ill=ROW, sex=ROW)
    with pytest.raises(InputError, match="5,001 feature columns"):
        sites_from_frame(wide, settings())
    long = pl.DataFrame({"site": range(5_001)}).with_columns(ill=ROW % 2, sex=ROW % 3)
    with pytest.raises(InputError, match="5,001 clients"):
        sites_from_frame(long, settings())


def test_labels_coded_from_0_and_from_1_are_not_mixed(tmp_path, patients, settings):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for start, file in enumerate(files):
        patients.with_columns(ill=(pl.col("ill") == "yes").cast(int) + start).write_csv(file)
    with pytest.raises(InputError, match="'0', '1' at 'a', but '1', '2' at 'b'"):
        load_sites(settings(data=tuple(map(str, files)), positive="1", client_column=None))
