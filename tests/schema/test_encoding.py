import numpy as np
import polars as pl
import pytest
from clinics import encode_strata
from sklearn.preprocessing import OneHotEncoder

from fairhold.data.encoding import encode_sites
from fairhold.errors import InputError
from fairhold.schema.encoding import covering, encode_features

ROW = pl.int_range(pl.len())


def test_features_are_standardised_numbers_then_one_hot_categories(patients, federate):
    _, schema = federate(patients, tolerate=0, holdout=0)
    matrix = encode_features(patients, schema).matrix()
    numbers = patients.select("age", "weight").to_numpy()
    one_hot = OneHotEncoder(sparse_output=False).fit_transform(patients.select("ward").to_numpy())
    assert schema.feature_names[2:] == ("ward=Heart", "ward=Lung", "ward=Skin", "ward (other)")
    assert np.allclose(matrix[:, :2], (numbers - numbers.mean(0)) / numbers.std(0), atol=0.08)
    assert np.array_equal(matrix[:, 2:5], one_hot)
    assert np.allclose(schema.frequencies, [1, 1, *matrix[:, 2:].mean(axis=0)])


def test_cohorts_hold_every_row_once_in_its_cell(patients, federate):
    sites, schema = federate(patients)
    matrix, stratum = encode_features(patients, schema).matrix(), encode_strata(patients, schema)
    assert np.array_equal(stratum // 2, patients["sex"] == "Male")
    assert np.array_equal(stratum % 2, patients["ill"] == "yes")
    for cohort, kept in zip(encode_sites(sites, schema), (False, True), strict=True):
        rows = np.flatnonzero(sites.held_out == kept)
        rows = rows[np.lexsort((stratum[rows], sites.client[rows]))]
        assert np.array_equal(cohort.features.matrix(), matrix[rows])
        assert np.array_equal(cohort.stratum, stratum[rows])
        assert np.array_equal(cohort.client, sites.client[rows])


def test_unseen_missing_and_extreme_values(patients, federate):
    _, schema = federate(patients.with_columns(pl.when(ROW > 9).then("age")))
    new = pl.DataFrame(
        {"WARD": ["Eye", None, " lung"], "Weight": [1e99, np.nan, -1e9], "age": ["n/a", "", None]}
    )
    assert encode_features(new, schema).matrix().tolist() == [
        [0, 20, 1, 0, 0, 0, 1],
        [0, 0, 1, 0, 0, 0, 1],
        [0, -20, 1, 0, 1, 0, 0],
    ]
    assert len(encode_features(new.clear(), schema)) == 0


@pytest.mark.parametrize("rows", [1, 600])
@pytest.mark.parametrize(
    "change",
    [
        pl.all().cast(pl.String),
        pl.all().cast(pl.String).cast(pl.Categorical),
        pl.col("age", "code").cast(pl.Float32),
        pl.col("age", "code").cast(pl.UInt8),
        pl.col("age", "code").cast(pl.Decimal(10, 2)),
        pl.col("ward").cast(pl.Enum(["Skin", "Lung", "Heart", "Eye"])),
        pl.col("flag").cast(pl.Int8),
    ],
)
def test_a_columns_type_does_not_matter(patients, federate, change, rows):
    frame = patients.with_columns(code=pl.when(ROW % 7 < 6).then(ROW % 3), flag=ROW % 4 == 0)
    _, schema = federate(frame, categorical=("code",))
    assert np.array_equal(
        encode_features(frame.head(rows).with_columns(change), schema).matrix(),
        encode_features(frame, schema).matrix()[:rows],
    )


@pytest.mark.parametrize("dtype", [pl.Null, pl.Float64, pl.String, pl.Boolean])
def test_columns_with_no_values(patients, federate, dtype):
    _, schema = federate(patients)
    blank = pl.lit(None, dtype)
    matrix = encode_features(patients.with_columns(age=blank, ward=blank), schema).matrix()
    assert (matrix[:, [0, 2, 3, 4, 5]] == [0, 0, 0, 0, 1]).all()


@pytest.mark.parametrize(
    "style", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT08:00:00Z"]
)
def test_dates(patients, federate, style):
    frame = patients.with_columns(seen=pl.date(2024, 1, 1) + pl.duration(days=ROW))
    _, schema = federate(frame)
    written = frame.with_columns(pl.col("seen").dt.strftime(style))
    assert np.array_equal(
        encode_features(written, schema).dense, encode_features(frame, schema).dense
    )


def test_rows_to_predict_are_not_guessed_at(patients, federate):
    _, schema = federate(patients)
    with pytest.raises(InputError, match=r"'ward'\. Did you mean 'wards'"):
        encode_features(patients.rename({"ward": "wards"}), schema)
    with pytest.raises(InputError, match="'age' should hold numbers, but row 1 has 'old'"):
        encode_features(patients.with_columns(age=pl.lit("old")), schema)


def test_specs_and_their_intersection(patients, federate):
    specs = ("ward=lung", "age=30..60")
    _, schema = federate(patients, sensitive=specs, intersections=True)
    ward, age, both = schema.strata.attributes
    stratum = encode_strata(patients, schema)
    assert schema.columns == ("weight", "sex")
    assert (ward.name, ward.groups) == ("ward=lung", ("lung", "not lung"))
    assert np.array_equal(ward.group_of_stratum[stratum] == 0, patients["ward"] == "Lung")
    assert np.array_equal(age.group_of_stratum[stratum] == 0, patients["age"].is_between(30, 60))
    assert both.groups[1] == "lung & not 30..60"
    assert np.array_equal(both.group_of_stratum, 2 * ward.group_of_stratum + age.group_of_stratum)


def test_an_audit_sees_groups_that_training_did_not(patients, federate):
    _, schema = federate(patients)
    assert len(schema.strata) == 4
    new = pl.DataFrame({"sex": ["MALE", "Diverse", None, "Male"], "ill": ["yes", "no", "no", None]})
    with pytest.raises(InputError, match="no group for 'Diverse'"):
        encode_strata(new, schema)
    wider = covering(new, schema)
    assert wider.strata.attributes[0].groups == ("Diverse", "Female", "Male")
    assert encode_strata(new, wider).tolist() == [5, 0, 6, -1]


def test_images_reach_a_module_untouched(federate):
    pixels = np.random.default_rng(0).integers(0, 256, (60, 64)).astype(float)
    pixels[:, 0], pixels[:, 5] = 0, np.nan
    frame = pl.DataFrame(pixels).with_columns(ill=ROW % 2, sex=ROW % 3, site=ROW % 5)
    _, schema = federate(frame, model="networks:cnn")
    assert np.array_equal(encode_features(frame, schema).matrix(), np.nan_to_num(pixels))


def test_named_quantities_are_standardised_for_a_module_too(federate):
    income = np.random.default_rng(0).normal(50_000, 9_000, 60)
    frame = pl.DataFrame({"income2": income}).with_columns(ill=ROW % 2, sex=ROW % 3, site=ROW % 5)
    _, schema = federate(frame, model="networks:net")
    assert 0.5 < encode_features(frame, schema).matrix().std() < 2
