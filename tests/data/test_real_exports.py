"""Tables as real systems export them. Each is read rightly, noted or refused."""

import datetime

import numpy as np
import polars as pl
import pytest
from clinics import encode_strata, patients

from fairhold.data.encoding import encode_sites
from fairhold.data.sites import load_site, load_sites
from fairhold.data.summaries import summarise
from fairhold.errors import InputError
from fairhold.schema.agreement import agree
from fairhold.schema.comparison import compare
from fairhold.schema.encoding import encode_features
from fairhold.settings import parse_settings
from fairhold.tables.files import read_table

ROW = pl.int_range(pl.len())
ROWS = patients(1500, sites=tuple("abcde"))
ROLES = {"label": "ill", "sensitive": "sex", "client_column": "site"}


class Read:
    """What training makes of some files."""

    def __init__(self, paths, **options):
        self.sites = load_sites(parse_settings(ROLES | {"data": list(map(str, paths))} | options))
        self.schema = agree(summarise(self.sites), self.sites.settings, 1)
        self.notes = " ".join(self.sites.notes + self.schema.notes)
        self.training, self.held_out = encode_sites(self.sites, self.schema)
        self.groups = self.schema.strata.attributes[0].groups

    def assert_same_rows(self, other):
        np.testing.assert_array_equal(self.training.counts, other.training.counts)
        np.testing.assert_allclose(*(each.training.features.matrix() for each in (self, other)))


@pytest.fixture
def read(tmp_path):
    def run(table, **options):
        path = tmp_path / "table.csv"
        path.write_text(table if isinstance(table, str) else table.write_csv(), "utf-8")
        return Read([path], **options)

    return run


def recoded(column, codes, sites="abcde", rows=ROWS):
    new = pl.col(column).cast(pl.String).replace(codes)
    there = pl.col("site").is_in(list(sites))
    return rows.with_columns(pl.when(there).then(new).otherwise(pl.col(column).cast(pl.String)))


def cycle(*values):
    return pl.lit(pl.Series(values)).gather(ROW // 7 % len(values))


def sometimes(column, value):
    cell = pl.lit(value, pl.String)
    return pl.when(ROW % 11 == 0).then(cell).otherwise(pl.col(column).cast(pl.String)).alias(column)


@pytest.mark.parametrize(
    ("here", "there", "spec"),
    [
        (("Female", "Male"), ("F", "M"), "sex=Female"),
        (("Female", "Male"), ("1", "2"), "sex=Female"),
        (("0", "1"), ("1", "2"), "sex=1"),
        (("0", "1"), ("1", "2"), "sex"),
        (("Black", "White"), ("African American", "White"), "sex"),
        (("woman", "man"), ("weiblich", "männlich"), "sex"),
    ],
)
def test_sites_that_code_groups_in_two_ways_are_refused(read, here, there, spec):
    rows = recoded("sex", dict(zip("FM", there, strict=True)), "cde")
    rows = recoded("sex", dict(zip("FM", here, strict=True)), "ab", rows)
    with pytest.raises(InputError, match=r"'sex' holds .* at .*, but .* at") as refusal:
        read(rows, sensitive=spec)
    assert all(repr(each) in str(refusal.value) for each in (*here, *there, *"abcde"))


def test_sites_with_different_people_are_not_refused(read):
    womens_hospitals = recoded("sex", {"M": "F"}, "ab")
    assert "holds" not in read(womens_hospitals).notes
    apart = recoded("sex", {"M": "X"}, "ab")
    assert read(apart, categorical="sex").groups == ("F", "M", "X")
    assert read(apart, sensitive="sex=F").groups == ("F", "not F")


@pytest.mark.parametrize("word", ["Female", "fem", "FEMME"])
def test_an_initial_beside_its_word_is_refused(read, word):
    with pytest.raises(InputError, match="spell them alike"):
        read(ROWS.with_columns(sometimes("sex", word)), sensitive="sex=F")


def test_deployed_sites_are_compared_and_f_of_them_cannot_stop_a_run(tmp_path):
    settings = parse_settings(ROLES | {"client_column": None, "positive": "1"})

    def agreed(odd, column, codes):
        rows = recoded(column, codes, odd, recoded("ill", {"no": "0", "yes": "1"}))
        summaries = []
        for (name,), table in rows.partition_by("site", as_dict=True, include_key=False).items():
            table.write_csv(tmp_path / "site.csv")
            summaries += summarise(load_site(tmp_path / "site.csv", name, settings))
        return agree(summaries, settings, 1)

    for change in ("ill", {"0": "1", "1": "2"}), ("sex", {"F": "Female", "M": "Male"}):
        assert "at 'c'" in agreed("c", *change).notes[0]
        with pytest.raises(InputError, match="at 'c', 'd'"):
            agreed("cd", *change)


@pytest.mark.parametrize("seed", range(20))
def test_whatever_f_liars_say_of_their_values_the_run_goes_on(read, seed):
    from msgspec.structs import replace

    random, sites = np.random.default_rng(seed), read(ROWS.head(600)).sites
    summaries = summarise(sites)
    words = ["F", "M", "Female", "m", "0", "1", "2", "yes", "Y", "no", "", "x" * 999]
    for liar in random.choice(5, 2, replace=False):
        shares = [0.5, 1.0, 1e-9, -1.0, np.nan, np.inf]
        values = [{str(w): random.choice(shares) for w in random.choice(words, 3)} for _ in "abc"]
        columns = [
            replace(each, mean=random.choice([0, 5e-324, 1e100]), codes=(np.nan, 99.0, 170.0))
            for each in summaries[liar].columns
        ]
        summaries[liar] = replace(summaries[liar], values=values, columns=columns, rows=10**12)
    schema = agree(summaries, sites.settings, 2)
    assert schema.columns == ("height", "marker", "pain")
    assert "height=170" not in schema.missing


@pytest.mark.parametrize("codes", [("N", "Y"), ("F", "T"), ("0.00", "1.00"), ("FALSE", "TRUE")])
def test_synonyms_of_the_label_are_one_class(read, codes):
    rows = recoded("ill", dict(zip(("no", "yes"), codes, strict=True)), "ab")
    found = read(rows, positive="Yes")
    found.assert_same_rows(read(ROWS))
    assert (found.schema.classes, found.notes) == (("no", "yes"), "")


def test_a_site_with_another_word_for_the_positive_class_is_refused(read):
    with pytest.raises(InputError, match="'sick' at 'b'"):
        read(recoded("ill", {"yes": "sick"}, "b"), positive="yes")


@pytest.mark.parametrize(
    ("trained", "later", "positive"),
    [
        (("0", "1"), ("1", "2"), "1"),
        (("2", "1"), ("0", "1"), "1"),
        (("no", "yes"), ("1", "2"), "yes"),
    ],
)
def test_a_later_table_with_other_label_codes_is_refused(read, trained, later, positive):
    first, second = (
        recoded("ill", dict(zip(("no", "yes"), codes, strict=True))) for codes in (trained, later)
    )
    schema = read(first, positive=positive).schema
    with pytest.raises(InputError, match="Code the label as in training"):
        encode_strata(second, schema)


def test_a_later_table_with_other_group_codes(read):
    schema = read(recoded("sex", {"F": "Female", "M": "Male"}), sensitive="sex=Female").schema
    with pytest.raises(InputError, match="'F', which may mean 'Female'"):
        compare(ROWS, schema, groups=True)
    (note,) = compare(recoded("sex", {"F": "1", "M": "2"}), read(ROWS).schema, groups=True)
    assert "groups that training did not" in note


@pytest.mark.parametrize(
    "codes", [("0042", "042", "42"), ("250.1", "250.10", "250.100"), ("1000", "1E3", "10E2")]
)
def test_codes_stay_as_written(read, codes):
    found = read(
        ROWS.with_columns(
            dx=cycle(*codes), sex=cycle(*codes).reverse(), site=cycle(*codes).shuffle(0)
        ),
        categorical="dx",
    )
    for held in (found.schema.categories[-1].values, found.groups, found.sites.names):
        assert sorted(held) == sorted(codes)


def test_padding_that_only_some_sites_keep_makes_no_new_code(read):
    bare = recoded("sex", {"F": "1", "M": "2"}).with_columns(dx=cycle("7", "8"))
    padded = recoded("sex", {"1": "01", "2": "02"}, "abc", bare)
    padded = recoded("dx", {"7": "007", "8": "8.00"}, "cde", padded)
    read(padded, categorical="dx").assert_same_rows(read(bare, categorical="dx"))


@pytest.mark.parametrize(
    "codes", [("1", "2", "1,2"), ("1", "3", "1,3", "1,2,3"), ("2", "10", "2, 10")]
)
def test_lists_of_choices_stay_codes_and_set_no_decimal_mark(read, codes):
    rows = ROWS.select("site", "ill", sex=cycle(*codes), drugs=cycle(*codes).shuffle(0))
    found = read(rows.with_columns(pay=cycle("52,000", "48,000")))
    assert sorted(found.groups) == sorted(found.schema.categories[0].values) == sorted(codes)
    assert found.schema.quantities[0].centre == pytest.approx(50_000, rel=0.01)


@pytest.mark.parametrize("style", ["%m/%d/%y", "%d-%b-%y", "%d %b %y"])
def test_births_with_two_digit_years_are_refused(read, style):
    rows = ROWS.with_columns(born=pl.lit(datetime.date(1935, 1, 1)) + pl.duration(days=16 * ROW))
    short = rows.with_columns(pl.col("born").dt.strftime(style))
    with pytest.raises(InputError, match="century"):
        read(short)
    with pytest.raises(InputError, match="century"):
        encode_features(short, read(rows).schema)


@pytest.mark.parametrize(
    ("column", "options"),
    [("patient_id", {}), ("MRN", {}), ("subject", {}), ("who", {"person": "who"})],
)
def test_a_persons_rows_stay_on_one_side_even_across_sites(read, column, options):
    found = read(ROWS.with_columns((ROW // 6).alias(column), doctor_id=ROW % 400 // 9), **options)
    sides = found.sites.held_out.reshape(-1, 6)
    assert (sides == sides[:, :1]).all()
    assert 0.15 < sides.mean() < 0.35
    assert column not in found.schema.columns
    assert (f"{column!r} repeats" in found.notes) == (not options)


@pytest.mark.parametrize("copies", [2, 5])
def test_copies_of_a_row_stay_on_one_side(read, copies):
    found = read(pl.concat([ROWS.head(300)] * copies))
    sides = found.sites.held_out.reshape(copies, -1)
    assert (sides == sides[0]).all()
    assert f"{300 * (copies - 1):,} rows repeat" in found.notes


def test_people_who_look_alike_are_not_copies(read):
    assert not read(ROWS.with_columns(pl.col("height", "marker").round())).notes


@pytest.mark.parametrize(
    ("sensitive", "twin", "values"),
    [
        ("race___1", "race___2", (pl.col("sex") == "M") & (ROW % 3 > 0)),
        ("race_white", "race_black", (pl.col("sex") == "M") & (ROW % 3 > 0)),
        ("female", "gender", pl.col("sex").replace({"F": "woman", "M": "man"})),
    ],
)
def test_another_form_of_the_sensitive_column_is_left_out(read, sensitive, twin, values):
    rows = ROWS.with_columns(values.alias(twin), (pl.col("sex") == "F").alias(sensitive))
    rows = rows.drop("sex").with_columns(race_day=ROW % 2).cast({pl.Boolean: pl.Int8})
    found = read(rows, sensitive=sensitive)
    assert found.schema.columns == ("height", "marker", "race_day", "pain")
    assert f"another form of {sensitive!r}: {twin!r}" in found.notes
    assert twin in read(rows, sensitive=sensitive, categorical=twin).schema.columns


@pytest.mark.parametrize("name", ["sample_weight", "PERWT15F", "WTMEC2YR"])
def test_a_survey_weight_is_noted(read, name):
    rows = ROWS.with_columns((pl.col("height") * 9).alias(name), weight=pl.col("height") / 2)
    assert read(rows).notes.startswith(f"{name!r} looks like a survey weight")
    assert not read(rows, weight=name).notes


@pytest.mark.parametrize("code", ["9999", "-999.0", "999.9", "-9"])
def test_a_code_among_quantities_is_missing_and_noted(read, code):
    found = read(ROWS.with_columns(sometimes("height", code)))
    found.assert_same_rows(read(ROWS.with_columns(sometimes("height", None))))
    assert f"Read as missing: 'height={float(code):g}'" in found.notes
    (note,) = compare(ROWS.with_columns(sometimes("height", code)), read(ROWS).schema)
    assert "looks like a code for a missing value" in note


def test_the_top_of_a_scale_is_no_code(read):
    assert not read(
        ROWS.with_columns(hours=ROW % 60 + 40, grade=ROW % 9 + 1, debt=ROW % 50 - 9)
    ).notes


@pytest.mark.parametrize(
    ("column", "code", "options"),
    [
        ("height", "999", {"sensitive": "height=170.."}),
        ("height", "-1000", None),
        ("height", "Exempt", None),
        ("height", ".a", None),
        ("height", ">= 189", None),
        ("ill", "-9", {"positive": "1"}),
        ("ill", "99", {"positive": "1.."}),
        ("ill", "pending", {"positive": "1"}),
        ("sex", "Unknown", {"sensitive": "sex=F"}),
        ("sex", "Refused", {"sensitive": "sex=F"}),
        ("sex", "Prefer not to say", {}),
        ("pain", "77", None),
    ],
)
def test_a_declared_code_is_a_blank_and_an_undeclared_one_is_noted(read, column, code, options):
    rows = recoded("ill", {"no": "0", "yes": "1"})
    coded = rows.with_columns(sometimes(column, code))
    blank = read(rows.with_columns(sometimes(column, None)), **options or {})
    for spec in (code, f"{column}={code}"):
        found = read(coded, missing=spec, **options or {})
        found.assert_same_rows(blank)
        assert found.schema.missing == (spec,)
        np.testing.assert_array_equal(
            encode_features(coded, found.schema).matrix(),
            encode_features(coded.with_columns(sometimes(column, None)), found.schema).matrix(),
        )
    if options is not None:
        assert all(each in read(coded, **options).notes for each in (code, column, "--missing"))


def test_a_range_of_codes_and_a_site_named_like_one(read):
    rows = recoded("site", {"a": "-8"}).with_columns(sometimes("height", "-8"))
    found = read(rows, missing="-9..-7")
    assert "-8" in found.sites.names
    assert found.schema.quantities[0].indicator
    with pytest.raises(InputError, match="Did you mean 'height'"):
        read(rows, missing="hieght=-8")


@pytest.mark.parametrize(
    "extra",
    [
        [
            "Where?,Your sex?,How tall?,Lab value,Any pain?,Were you ill?",
            ",".join(['"{""Id"":""QID""}"'] * 6),
        ],
        ["Clinic name,Sex at birth,Height (cm),Marker,Pain,Diagnosis"],
        ["text,text,numeric,numeric,text,text"],
    ],
)
def test_further_header_rows_are_skipped(read, extra):
    header, *lines = ROWS.write_csv().splitlines()
    read("\n".join([header, *extra, *lines])).assert_same_rows(read(ROWS))


def test_a_first_row_with_a_word_among_numbers_is_no_header(tmp_path):
    ROWS.with_columns(sometimes("height", "Exempt"), sometimes("marker", "Exempt")).write_csv(
        tmp_path / "t.csv"
    )
    assert len(read_table(tmp_path / "t.csv")) == len(ROWS)


@pytest.mark.parametrize("named", ["utf-8", "cp1252"])
def test_files_in_two_encodings_have_one_group(tmp_path, named):
    rows = recoded("sex", {"F": "Féminin"})
    for (site,), table in rows.partition_by("site", as_dict=True, include_key=False).items():
        encoding = {"a": "cp1252", "b": "utf-16"}.get(site, "utf-8")
        (tmp_path / f"{site}.csv").write_text(table.write_csv(), encoding)
    found = Read(tmp_path.glob("*.csv"), client_column=None, encoding=named)
    assert found.groups == ("Féminin", "M")


def test_a_repeated_name_may_be_dropped_but_not_used(read):
    text = ROWS.with_columns(note=ROW % 2, again=ROW % 3, third=1).write_csv()
    twice = text.replace("again", "note").replace("third", "note")
    read(twice, drop="note").assert_same_rows(read(ROWS))
    with pytest.raises(InputError, match="same name"):
        read(twice)
    with pytest.raises(InputError, match="'ill' is there twice"):
        read(text.replace("again", "ill"))


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("height", pl.col("height") / 2.54),
        ("height", pl.col("height") / 100),
        ("heat", pl.col("heat") * 1.8 + 32),
        ("smoker", pl.col("smoker") + 1),
        ("pain", pl.col("pain").str.head(1)),
    ],
)
def test_other_units_or_codes_are_noted_at_a_site_and_in_a_later_table(read, column, change):
    rows = ROWS.with_columns(heat=37 + ROW % 13 / 10, smoker=(ROW % 3 == 0).cast(int))
    clean = read(rows)
    assert not clean.notes
    assert not compare(rows.head(200), clean.schema, groups=True, label=True)
    odd = rows.with_columns(pl.when(pl.col("site") == "d").then(change).otherwise(column))
    assert f"{column!r}" in read(odd).notes and "at 'd'" in read(odd).notes
    (note,) = compare(rows.with_columns(change), clean.schema)
    assert repr(column) in note
