"""A model of three classes at the sites, one of which also holds a class that nobody else has."""

import json

import polars as pl
import pytest
from clinics import SITES, patients
from deploy.test_audit import coordinator, deployed, run

from fairhold.outputs import write_run

AGREED = {"label": "pain", "multiclass": True, "sensitive": "sex", "drop": ["ill"]}
STRAYS = 80


@pytest.fixture
def tables(tmp_path):
    stray = pl.when(pl.int_range(pl.len()) < STRAYS).then(pl.lit("burning")).otherwise("pain")
    for seed, name in enumerate(SITES):
        rows = patients(800, seed).drop("site")
        (rows if seed else rows.with_columns(pain=stray)).write_csv(tmp_path / f"{name}.csv")
    return {name: tmp_path / f"{name}.csv" for name in SITES}


@pytest.mark.parametrize("agreed", [AGREED, AGREED | {"protect": False}])
def test_sites_report_on_it_and_audit_it_as_files_would(bench, agreed, tmp_path, monkeypatch):
    monkeypatch.setattr(coordinator, "open_grid", lambda consortium: bench)
    write_run(bench.train(rounds=3), tmp_path / "run")
    for name, (site, _) in bench.sites.items():
        (report,) = site.bundle.runs.glob("*/report.json")
        own = json.loads(report.read_bytes())
        assert own["classes"] == ["dull", "none", "sharp"]
        assert own["by_class"]["dull"]["recall"]["rows"] > 0
        assert bool(own["unlabelled"]) == (name == SITES[0])

    expected = run("audit", tmp_path / "run", *bench.tables.values(), "--missing=pain=burning")
    found = deployed(bench, tmp_path / "run")
    hidden = 0 if "protect" in agreed else 8  # a small held-out cell of each sex
    assert STRAYS - hidden <= found["unlabelled"]["rows"] <= STRAYS
    for key in ("absent", "gaps", "accuracy", "confusion", *["estimate"] * (not hidden)):
        assert found[key] == expected[key]
    assert found["bound"] >= expected["bound"]
