"""Audits at the sites, against the same audit of their files on one machine."""

import json

import polars as pl
import pytest
from click.testing import CliRunner
from deploy.rehearsal import ADULT, EXACT, flags
from msgspec.structs import replace

from fairhold.cli import main
from fairhold.deploy.coordinator import audit as coordinator
from fairhold.deploy.documents import write_document
from fairhold.outputs import write_run

RISK = ((pl.col("age") * pl.col("hours-per-week") / 4000).clip(0, 1)).alias("risk")
ASKED = flags({key: ADULT[key] for key in ("label", "positive", "sensitive")})


@pytest.fixture
def bench(bench, tmp_path, monkeypatch):
    for name, path in bench.tables.items():
        bench.tables[name] = tmp_path / path.name
        pl.read_csv(path).with_columns(RISK).write_csv(bench.tables[name])
    allow(bench, scores=("risk", "age"))
    monkeypatch.setattr(coordinator, "open_grid", lambda consortium: bench)
    return bench


def allow(bench, names=None, **policy):
    for name in names or bench.tables:
        path = bench.consortium.bundle_of(name) / "policy.toml"
        write_document(path, replace(bench.restart(name).bundle.policy, **policy))
        bench.restart(name)


def run(*arguments, status=0):
    outcome = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome.output if status else json.loads(outcome.stdout)


def deployed(bench, *arguments, status=0):
    return run("deploy", "audit", bench.consortium.folder, *arguments, status=status)


@pytest.mark.parametrize("agreed", [EXACT])
@pytest.mark.parametrize("labels", [[], ["--no-label"]])
def test_exact_sites_give_the_audit_of_their_files(bench, labels):
    asked = ["--sensitive=sex", *labels] if labels else ASKED
    expected = run("audit-scores", *bench.tables.values(), "--score=risk", *asked)
    found = deployed(bench, "--score=risk", *labels)
    for key in ("gaps", "bound", "verdict", "accuracy", "thresholds"):
        assert found[key] == expected[key]


def test_protected_sites_leave_small_cells_out_and_the_bound_allows_for_them(bench):
    allow(bench, min_rows=12)
    expected = run("audit-scores", *bench.tables.values(), "--score=risk", *ASKED)
    found = deployed(bench, "--score=risk")
    assert found["gaps"]["sex"] == pytest.approx(expected["gaps"]["sex"], abs=0.02)
    assert found["bound"] > expected["bound"]
    bench.train(rounds=1)
    for site, _ in bench.sites.values():
        sent = {entry.task: entry.reply for entry in site.bundle.journal.entries()}
        trained = sent["census"].fields["rows"] + sent["evaluation"].fields["held_out_rows"]
        assert sent["audit"].answer.fields["rows"].sum() == trained.sum()


def test_a_saved_model_is_audited_and_known_to_have_been_trained_there(bench, tmp_path):
    write_run(bench.train(rounds=3), tmp_path / "run")
    expected = run("audit", tmp_path / "run", *bench.tables.values())
    found = deployed(bench, tmp_path / "run", "--out", tmp_path / "audit.html")
    assert found["accuracy"]["value"] == pytest.approx(expected["accuracy"]["value"], abs=0.01)
    assert "was trained on these rows" in found["notes"][0]
    assert (tmp_path / "audit.html").exists()
    allow(bench, "a", drop=("fnlwgt", "split", "race"))
    assert "does not let an audit read" in deployed(bench, tmp_path / "run")["absent"]["a"]


@pytest.mark.parametrize(
    ("arguments", "policy", "reason"),
    [
        (["--score=fnlwgt"], {}, "does not let an audit read those columns"),
        (["--score=risk", "--compare=fnlwgt"], {}, "does not let an audit read those columns"),
        (["--score=age"], {}, "give --range and --threshold"),
        (["--score=risk", "--sensitive=race"], {}, "does not allow those sensitive attributes"),
        (["--score=risk", "--no-protect"], {}, "does not allow exact statistics"),
        (["--score=risk"], {"privacy_epsilon": 3.0}, "privacy budget"),
    ],
)
def test_the_policy_wins(bench, arguments, policy, reason):
    allow(bench, **policy)
    outcome = CliRunner().invoke(
        main, ["deploy", "audit", str(bench.consortium.folder), *arguments]
    )
    assert outcome.exit_code and reason in outcome.output


def test_a_group_that_sites_keep_back_is_not_said_to_be_covered(bench, tmp_path):
    rare = pl.when(pl.int_range(pl.len()) < 3).then(pl.lit("X")).otherwise("sex")
    pl.read_csv(bench.tables["a"]).with_columns(sex=rare).write_csv(bench.tables["a"])
    bench.restart("a")
    deployed(bench, "--score=risk", "--out", tmp_path / "card.md")
    card = (tmp_path / "card.md").read_text()
    assert "Any group with only a few rows at each site" in card
    assert "is covered" not in card
