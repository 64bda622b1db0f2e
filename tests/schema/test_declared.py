import msgspec
import pytest

from fairhold.data.encoding import encode_sites
from fairhold.errors import InputError
from fairhold.schema.agreement import agree
from fairhold.schema.encoding import encode_features

DECLARED = """
label = "ill"
positive = "yes"
quantities = [{ name = "age", centre = 50, scale = 10 }]
categories = [{ name = "ward", values = ["Lung", "Heart"] }]

[groups]
sex = ["Male", "Female"]
"weight=80.." = []
"""


@pytest.fixture
def declare(tmp_path, patients, federate):
    def run(text, **changes):
        (tmp_path / "schema.toml").write_text(text)
        blank = {"label": None, "sensitive": (), "schema": str(tmp_path / "schema.toml")}
        sites, schema = federate(patients, **blank | changes)
        return schema, encode_sites(sites, schema)[0]

    return run


def test_a_written_schema_sets_the_label_groups_and_features(declare, patients):
    schema, cohort = declare(DECLARED)
    assert schema.classes == ("not yes", "yes")
    assert [each.groups for each in schema.strata.attributes] == [
        ("Male", "Female"),
        ("80..", "not 80.."),
    ]
    assert cohort.counts.shape == (5, 8)
    row = patients.head(1).with_columns(age=70, ward=patients["ward"].sort()[-1:])
    assert encode_features(row, schema).matrix().tolist() == [[2, 0, 0, 1]]


def test_a_runs_schema_is_reused_with_no_summaries(tmp_path, patients, federate, settings):
    _, schema = federate(patients)
    (tmp_path / "schema.json").write_bytes(msgspec.json.encode(schema))
    assert agree([], settings(schema=str(tmp_path)), 1) == schema


@pytest.mark.parametrize(
    ("old", "new", "options", "cause"),
    [
        ("label =", "label", {}, "not valid"),
        ("scale = 10", "scale = 0", {}, r"quantities\[0\]\.scale"),
        ("centre", "center", {}, "unknown field `center`"),
        ("label", "version = 3\nlabel", {}, "version 3"),
        ('"Heart"', '"lung"', {}, "each named once"),
        ('"age"', '"aeg"', {}, "Did you mean 'age'"),
        ('"age"', '"site"', {}, "should hold numbers"),
        ('"Female"', '"Woman"', {}, "no group for 'Female'"),
        ("", "", {"label": "ward"}, "--label differs"),
        ("", "", {"drop": ("age",)}, "uses 'age', which --drop"),
        ("", "", {"schema": "absent.json"}, "cannot be read"),
    ],
)
def test_refusals(declare, old, new, options, cause):
    with pytest.raises(InputError, match=cause):
        declare(DECLARED.replace(old, new), **options)
