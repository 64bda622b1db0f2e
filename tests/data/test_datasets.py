import zipfile

import numpy as np
import polars as pl
import pytest

from fairhold.data import meps
from fairhold.data.encoding import encode_sites
from fairhold.data.sites import load_sites
from fairhold.data.summaries import summarise
from fairhold.errors import InputError
from fairhold.schema.agreement import agree
from fairhold.settings import Settings


def describe(name, **changes):
    """Clients, rows, each group's share of positive labels, and the schema."""
    sites = load_sites(Settings(data=(name,), **changes))
    schema = agree(summarise(sites), sites.settings, 1)
    counts = sum(cohort.counts.sum(axis=0) for cohort in encode_sites(sites, schema))
    rates = np.round(counts[1::2] / (counts[::2] + counts[1::2]), 3).tolist()
    return len(sites.names), counts.sum(), rates, schema


def test_adult_needs_no_file_and_the_others_say_where_theirs_goes(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRHOLD_DATA", str(tmp_path))
    *figures, schema = describe("adult")
    assert figures == [10, 48_842, [0.109, 0.304]]
    assert schema.classes == ("<=50K", ">50K")
    assert not {"fnlwgt", "split", "sex"} & set(schema.columns)
    with pytest.raises(InputError, match=rf"h181ssp\.zip in {tmp_path}.*meps\.ahrq\.gov"):
        describe("meps")
    with pytest.raises(InputError, match="Did you mean 'adult'"):
        describe("adlut")


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("meps", [4, 15_830, [0.125, 0.255]]),
        ("acs", [20, 600_507, [0.275, 0.437]]),
        ("bank", [10, 41_188, [0.240, 0.109]]),
        ("heart", [4, 920, [0.258, 0.632]]),
        ("credit", [10, 30_000, [0.267, 0.214]]),
        ("oulad", [13, 21_562, [0.315, 0.374]]),
    ],
)
def test_known_figures(shared_data, monkeypatch, name, figures):
    monkeypatch.setenv("FAIRHOLD_DATA", str(shared_data))
    assert list(describe(name)[:3]) == figures


def test_natural_clients_give_way_to_a_dirichlet_split(shared_data, monkeypatch):
    monkeypatch.setenv("FAIRHOLD_DATA", str(shared_data))
    clients, _, _, schema = describe("heart", client_column="", clients=7)
    assert clients == 7
    assert "hospital" not in schema.columns


def test_meps_from_ahrqs_file_gives_rows_of_the_derived_table(shared_data, tmp_path, monkeypatch):
    pyreadstat = pytest.importorskip("pyreadstat")
    raw = pl.read_csv(shared_data / "meps_h181_sample.csv.gz", infer_schema_length=None)
    raw = raw.select("FAMID31", *meps._RAW)
    pyreadstat.write_xport(raw.to_pandas(), str(tmp_path / "packed"), file_format_version=5)
    with zipfile.ZipFile(tmp_path / "h181ssp.zip", "w") as archive:
        archive.write(tmp_path / "packed", "h181.ssp")
    monkeypatch.setenv("FAIRHOLD_DATA", str(tmp_path))
    table = load_sites(Settings(data=("meps",))).table
    known = pl.read_csv(shared_data / "meps19.csv.gz", infer_schema_length=None)
    rounded = [each.with_columns(pl.col(pl.Float64).round(2)) for each in (table, known)]
    assert sorted(table.columns) == sorted(known.columns)
    assert 50 < table.height < raw.height
    assert rounded[0].join(rounded[1], on=table.columns, how="anti").is_empty()
