"""A label of many classes, from tables to a schema and a cohort."""

import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fairhold.data.encoding import encode_sites
from fairhold.data.population import read_population
from fairhold.data.reference import read_reference
from fairhold.data.sites import load_site, load_sites, sites_from_frame
from fairhold.data.summaries import summarise
from fairhold.errors import InputError
from fairhold.privacy.guard import Protector
from fairhold.schema.agreement import agree
from fairhold.schema.comparison import compare
from fairhold.schema.definition import Schema
from fairhold.settings import Settings
from fairhold.simulation import simulate
from fairhold.storage import pack

ROW, SITE, STAGE = pl.int_range(pl.len()), pl.col("site"), pl.col("ill")
STAGES = ("2", "9", "10")


@pytest.fixture
def patients(patients):
    return patients.with_columns(ill=np.random.default_rng(1).choice(STAGES, len(patients)))


@pytest.fixture
def settings(settings):
    return lambda **changes: settings(**{"multiclass": True} | changes)


def staged(frame, where, value):
    return frame.with_columns(ill=pl.when(where).then(value).otherwise(STAGE))


def rows_by_class(sites, schema):
    counts = sum(part.counts for part in encode_sites(sites, schema))
    return schema.strata.by_label(counts).sum(axis=1)


def files(frame, folder):
    for (site,), rows in frame.group_by("site"):
        rows.drop("site").write_csv(folder / f"{site}.csv")
    return tuple(map(str, sorted(folder.glob("?.csv"))))


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        (["10", "2", "2", "2.0", "02", " 2 ", "9", "9", "+9"], ("2", "9", "10")),
        (["Mid", "Mid", "mid ", "MID", "High", "low", "?", "-", "NA"], ("High", "low", "Mid")),
        ([1, 0, -1], ("-1", "0", "1")),
        ([2.5, 10.0, 1.0], ("1", "2.5", "10")),
        (list("YTNF10"), tuple("01FNTY")),
        (["+", "-", "++"], ("+", "++", "-")),
    ],
)
def test_spellings_are_one_class_and_numbers_go_by_value(patients, federate, values, classes):
    frame = patients.with_columns(ill=pl.Series((values * 600)[:600]), site=ROW // 200)
    assert federate(frame)[1].classes == classes


def test_a_missing_code_is_no_class(patients, federate):
    frame = staged(patients, ROW < 100, pl.lit("999"))
    sites, schema = federate(frame, missing=("ill=999",))
    assert (schema.classes, rows_by_class(sites, schema).sum()) == (STAGES, 500)
    assert "--missing 'ill=999'" in " ".join(federate(frame)[0].notes)


def test_sites_that_lack_classes_count_theirs_in_the_right_place(patients, settings, tmp_path):
    frame = patients.filter((SITE != "a") | (STAGE != "2"), (SITE != "b") | (STAGE == "10"))
    frame = staged(frame, SITE == "c", STAGE.str.zfill(3))
    sites = load_sites(settings(data=files(frame, tmp_path), client_column=None))
    schema = agree(summarise(sites), sites.settings, 1)
    assert (schema.classes, schema.notes) == (STAGES, ())
    expected = [
        [len(frame.filter(site == SITE, STAGE.cast(int) == int(stage))) for stage in STAGES]
        for site in "abcde"
    ]
    assert rows_by_class(sites, schema).tolist() == expected


def test_one_sites_own_class_is_left_out_aloud_or_kept_if_declared(patients, federate):
    frame = staged(patients, (SITE == "a") & (ROW < 150), pl.lit("rare"))
    sites, schema = federate(frame)
    assert (schema.classes, rows_by_class(sites, schema).sum()) == (STAGES, 570)
    assert "the rows labelled 'rare'" in schema.notes[0]
    assert federate(frame, tolerate=0)[1].classes == (*STAGES, "rare")
    sites, schema = federate(frame, classes=("rare", *STAGES))
    assert rows_by_class(sites, schema)[:, 0].tolist() == [30, 0, 0, 0, 0]
    assert not schema.notes


def test_a_site_with_nothing_but_its_own_class_does_not_stop_training(patients, settings):
    sites = sites_from_frame(staged(patients, SITE == "a", pl.lit("rare")), settings())
    result = simulate(settings(rounds=2), sites=sites).result
    assert [client.rows for client in result.clients] == [0, 90, 90, 90, 90]
    assert "'rare'" in " ".join(result.notes)


@pytest.mark.parametrize("column", ["site", None])
def test_a_rare_class_is_not_named(patients, federate, column):
    frame = staged(patients, ROW < 4, pl.lit("zq-secret"))
    sites, schema = federate(frame, client_column=column)
    assert b"zq-secret" not in pack((summarise(sites), schema))
    assert "too rare to be named" in " ".join(schema.notes)


def test_a_protected_summary_is_the_same_whatever_a_small_cells_class(patients, settings):
    def summaries(stage):
        frame = staged(patients, (SITE == "a") & (STAGE == "2"), pl.lit("9"))
        frame = staged(frame, (SITE == "a") & (ROW < 20), pl.lit(stage))
        return Protector(secret=b"s").summarise(sites_from_frame(frame, settings()))

    assert summaries("2")[0].classes == ("9", "10")
    assert summaries("2") == summaries("zq-secret")


def test_a_small_class_is_not_hidden_by_the_next_groups_rows(patients, settings):
    frame = staged(patients, (STAGE == "10") & (pl.col("sex") == "Female"), pl.lit("9"))
    frame = staged(frame, (pl.col("sex") == "Female").arg_max() == ROW, pl.lit("10"))
    sites = sites_from_frame(frame, settings(holdout=0.0))
    assert Protector(secret=b"s").hidden_rows(sites).sum() == 1


def test_a_private_summary_names_only_common_classes(patients, settings):
    pytest.importorskip("dp_accounting")
    frame = staged(pl.concat([patients] * 20), ROW < 5, pl.lit("zq-secret"))
    chosen = settings(privacy_epsilon=8.0, rounds=1, holdout=0.0)
    schema = simulate(chosen, sites=sites_from_frame(frame, chosen)).model.schema
    assert schema.classes == STAGES


NAMES = st.one_of(st.none(), st.text(max_size=3), st.sampled_from([*STAGES, "02", "x" * 300]))


@given(st.lists(NAMES), st.dictionaries(st.text(max_size=2), st.floats(0, 1)), st.booleans())
@hypothesis_settings(max_examples=40, suppress_health_check=list(HealthCheck), deadline=None)
def test_two_liars_change_no_class(patients, settings, names, shares, flood):
    sites = sites_from_frame(patients.filter((SITE > "b") | (STAGE != "2")), settings())
    honest = summarise(sites)
    names = [*names, *(f"{n:0{pad}}" for n in range(50 * flood) for pad in (1, 3, 4))]
    lies = [replace(honest[0], client=c, classes=tuple(names), values=[shares]) for c in "yz"]
    schema = agree([*honest, *lies], sites.settings, 2)
    assert schema.classes == STAGES
    assert schema == agree([*lies, *reversed(honest)], sites.settings, 2)


@pytest.mark.parametrize(
    "recoded", [{"2": "9", "9": "10", "10": "11"}, {"2": "a", "9": "b", "10": "c"}, {"9": "nine"}]
)
def test_sites_that_code_the_classes_differently_are_found(patients, settings, tmp_path, recoded):
    def deployed(odd):
        data = files(staged(patients, SITE.is_in(odd), STAGE.replace(recoded)), tmp_path)
        own = settings(client_column=None)
        return agree([summarise(load_site(path, path, own))[0] for path in data], own, 1)

    with pytest.raises(InputError, match="Code it alike"):
        sites_from_frame(staged(patients, SITE == "a", STAGE.replace(recoded)), settings())
    assert "Code it alike" in deployed(["a"]).notes[0]
    with pytest.raises(InputError, match="Code it alike"):
        deployed(["a", "b"])


def test_shifted_codes_are_found_among_many_classes(settings):
    stage = pl.when(ROW < 2000).then(1).otherwise(0) + ROW % 60
    frame = pl.DataFrame({"age": np.arange(6000) % 71}).with_columns(ill=stage, site=ROW // 2000)
    with pytest.raises(InputError, match="Code it alike"):
        sites_from_frame(frame, settings(sensitive=()))


def test_declared_classes_may_lie_at_different_sites(patients, federate):
    frame = staged(patients, SITE < "c", STAGE.replace({"9": "5"}))
    with pytest.raises(InputError, match="--classes"):
        federate(frame)
    assert not federate(frame, classes=("5", *STAGES))[1].notes


@pytest.mark.parametrize("column", ["site", None])
@pytest.mark.parametrize(("values", "positive"), [(["no", "yes"], None), (["a", "b"], "b")])
def test_two_values_train_as_without_the_flag(patients, settings, values, positive, column):
    frame = patients.with_columns(ill=STAGE.replace_strict(STAGES, [*values, values[0]]))
    one, other = (
        simulate(each, sites=sites_from_frame(frame, each))
        for each in (
            settings(rounds=2, client_column=column),
            settings(rounds=2, client_column=column, multiclass=False, positive=positive),
        )
    )
    assert np.array_equal(one.model.parameters, other.model.parameters)
    assert one.result.evaluation == other.result.evaluation


@pytest.mark.parametrize(
    ("label", "changes", "message"),
    [
        (STAGE, {"multiclass": False}, "--multiclass"),
        (STAGE, {"positive": "2"}, "only one of them"),
        (STAGE, {"multiclass": False, "classes": STAGES}, "needs --multiclass"),
        (STAGE, {"classes": ("2", "9")}, "holds '10', but the classes are"),
        (STAGE, {"classes": (*STAGES, "2.0")}, "named twice"),
        (pl.col("weight"), {}, "the limit is 100 classes"),
        (pl.lit("2"), {}, "only one class"),
        (STAGE.replace({"2": "Y", "9": "yes"}), {}, "'Y', which may mean 'yes'"),
        (ROW % 20, {"sensitive": ("age",), "client_column": None, "clients": 1}, "1,400 strata"),
        (ROW % 99, {}, "Fewer than two classes"),
    ],
)
def test_refusals(patients, federate, label, changes, message):
    with pytest.raises(InputError, match=message):
        federate(patients.with_columns(ill=label), tolerate=0, **changes)


def test_a_small_table_of_measurements_is_refused(patients, federate):
    with pytest.raises(InputError, match="they are not classes"):
        federate(patients.head(80).with_columns(ill="weight"))


def test_a_dirichlet_split_skews_every_class_and_keeps_them_all(patients, federate):
    def unevenness(alpha):
        frame = patients.with_columns(ill=ROW % 10)
        sites, schema = federate(frame, 2, client_column=None, sensitive=(), alpha=alpha)
        assert schema.classes == tuple("0123456789")
        return rows_by_class(sites, schema).max(axis=0).mean() / 60

    assert unevenness(1e3) < 0.25 < 0.6 < unevenness(0.05)


def test_a_declared_schema_sets_the_classes_and_their_order(patients, settings, tmp_path):
    (path := tmp_path / "schema.toml").write_text(
        'label = "ill"\nclasses = [10, 9, 2]\n[groups]\nsex = ["Female", "Male"]\n'
        '[[quantities]]\nname = "age"\n'
    )
    sites = sites_from_frame(patients, Settings(schema=str(path), client_column="site"))
    schema = agree(summarise(sites), sites.settings, 1)
    expected = [(patients["ill"] == stage).sum() for stage in STAGES[::-1]]
    assert rows_by_class(sites, schema).sum(axis=0).tolist() == expected
    assert msgspec.json.decode(msgspec.json.encode(schema), type=Schema) == schema
    with pytest.raises(InputError, match="only one of them"):
        sites_from_frame(patients, Settings(schema=str(path), positive="9"))
    with pytest.raises(InputError, match="holds '7'"):
        sites_from_frame(staged(patients, ROW == 0, pl.lit("7")), settings(schema=str(path)))


def test_a_schema_of_the_other_kind_cannot_mix_a_sites_strata(patients, federate):
    sites, schema = federate(patients)
    with pytest.raises(InputError, match="differ on whether"):
        encode_sites(sites, replace(schema, multiclass=False, classes=("0", "1")))


def test_population_reference_and_later_tables_go_by_the_schemas_classes(
    patients, federate, tmp_path
):
    sites, schema = federate(
        patients.with_columns(w=ROW % 3, who=ROW // 5), weight="w", person="who"
    )
    counts = sum(part.counts for part in encode_sites(sites, schema)).sum(axis=0)
    shares = patients.group_by("sex", STAGE + ".0").len("share")
    shares.write_csv(path := tmp_path / "shares.csv")
    assert read_population(path, schema) == pytest.approx(counts / 600)
    shares.filter(STAGE != "9.0").write_csv(path)
    with pytest.raises(InputError, match="must give a share to '2', '9', '10'"):
        read_population(path, schema)
    patients.filter(STAGE != "2").write_csv(path)
    assert read_reference(path, schema)[0].counts[0].tolist() == list(counts * ([0, 1, 1] * 2))
    with pytest.raises(InputError, match="holds '3'"):
        compare(staged(patients, ROW == 0, pl.lit("3")), schema, label=True)


def test_a_column_that_gives_one_class_away_is_noted(patients, federate):
    assert not federate(patients)[0].notes
    frame = patients.with_columns(burial=pl.when(STAGE == "9").then(pl.col("weight")))
    assert "told almost perfectly from 'burial'" in " ".join(federate(frame)[0].notes)


def test_copies_are_found_and_chance_twins_are_not(patients, federate):
    assert "repeat others in full" in " ".join(federate(pl.concat([patients] * 2))[0].notes)
    assert not federate(patients.drop("weight"))[0].notes
