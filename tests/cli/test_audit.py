import json

import polars as pl
import pytest
from clinics import patients

from fairhold import load


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """A file of new rows for each site."""
    folder = tmp_path_factory.mktemp("later")
    for (site,), rows in patients(2000, seed=5).partition_by("site", as_dict=True).items():
        rows.write_csv(folder / f"{site}.csv")
    return sorted(folder.iterdir())


def figures(fairhold, *arguments):
    return json.loads(fairhold(*arguments, "--json").stdout)


def test_a_saved_model_and_its_column_of_scores_have_one_audit(fairhold, trained, later, tmp_path):
    for file in later:
        rows = pl.read_csv(file)
        rows.with_columns(risk=load(trained).scores(rows)).write_csv(tmp_path / file.name)
    ours = figures(fairhold, "audit", trained, *later)
    flags = ["--score", "risk", "--sensitive", "sex", "--label", "ill"]
    theirs = figures(fairhold, "audit-scores", *sorted(tmp_path.iterdir()), *flags)
    for key in ("gaps", "bound", "new_bound", "verdict", "accuracy", "thresholds", "clients"):
        assert ours[key] == theirs[key]
    assert (ours["tolerate"], ours["accuracy"]["rows"]) == (1, 2000)
    assert not any(each["notable"] for each in ours["drift"])


def test_a_table_without_labels_is_audited_for_parity(fairhold, trained, later, tmp_path):
    pl.read_csv(later[0]).drop("ill").write_csv(tmp_path / "t.csv")
    audit = figures(fairhold, "audit", trained, tmp_path / "t.csv")
    assert audit["gaps"] == figures(fairhold, "audit", trained, later[0])["gaps"]
    assert audit["accuracy"]["value"] is None
    said = fairhold("audit", trained, tmp_path / "t.csv", "--out", tmp_path / "a.html").stdout
    assert "Accuracy" not in said + (tmp_path / "a.html").read_text()


def test_a_shift_in_a_feature_and_its_effect_are_found(fairhold, trained, tmp_path):
    rows = patients(3000, seed=6).with_columns(
        marker=pl.col("marker") + 1.5 * (pl.col("sex") == "M")
    )
    rows.write_csv(tmp_path / "t.csv")
    drift = figures(fairhold, "audit", trained, tmp_path / "t.csv")["drift"]
    shifted = {each["name"]: each["now"] for each in drift if each["notable"]}
    assert shifted["marker, mean"] == pytest.approx(rows["marker"].mean(), abs=1e-4)
    assert {"Gap by sex (spd)", "Share with a yes, sex: M"} <= shifted.keys()
    assert not {"height, mean", "Share with a yes, sex: F"} & shifted.keys()


def test_two_saved_models_are_compared(fairhold, trained, table, roles, later, tmp_path):
    fairhold("train", table, *roles, "--max-gap", 1, "--out", tmp_path / "free")
    audit = figures(fairhold, "audit", trained, *later, "--compare", tmp_path / "free")
    assert audit["comparison"]["verdict"] == "missed"
    assert audit["comparison"]["gain_interval"][0] > 0
    fairhold("audit", trained, *later, "--compare", tmp_path / "free", "--out", tmp_path / "a.html")
    assert "Beside another model" in (tmp_path / "a.html").read_text()


def test_the_rows_of_training_certify_nothing_that_the_run_did_not(fairhold, trained, table, later):
    assert figures(fairhold, "audit", trained, *later, "--max-gap", 0.4)["verdict"] == "certified"
    audit = figures(fairhold, "audit", trained, table, "--max-gap", 0.4)
    assert (audit["verdict"], audit["new_bound"]) == ("unverified", None)


def test_files_are_safe_to_publish_and_the_terminal_is_exact(fairhold, trained, tmp_path):
    rare = patients(3, seed=8, groups=("X", "X")).with_columns(pain=pl.lit("peculiar"))
    rows = pl.concat([patients(200, seed=7), rare])
    rows.write_csv(tmp_path / "t.csv")
    printed = figures(fairhold, "audit", trained, tmp_path / "t.csv", "--out", tmp_path / "a.json")
    written = json.loads((tmp_path / "a.json").read_text())
    counts = [
        each["attributes"]["sex"]["groups"][2]["positive_rate"]["rows"]
        for each in (printed, written)
    ]
    assert counts == [3, 0]
    assert ["peculiar" in str(each) for each in (printed, written)] == [True, False]
    assert printed["bound"] == written["bound"]


def test_the_users_text_is_in_every_document(fairhold, trained, later, tmp_path):
    (tmp_path / "about.toml").write_text('purpose = "To offer <b>screening"\noversight = "A nurse"')
    for command in (["audit", trained, *later], ["report", trained]):
        outputs = ["--out", tmp_path / "r.html", "--out", tmp_path / "r.md"]
        fairhold(*command, "--about", tmp_path / "about.toml", *outputs)
        assert "To offer &lt;b&gt;screening" in (tmp_path / "r.html").read_text()
        assert "## Oversight\n\nA nurse" in (tmp_path / "r.md").read_text()
    (tmp_path / "about.toml").write_text('porpoise = "x"')
    done = fairhold("report", trained, "--about", tmp_path / "about.toml", *outputs, status=2)
    assert "porpoise" in done.stderr


@pytest.mark.parametrize("name", ["result.json", "report.html"])
def test_an_audit_never_replaces_a_runs_files(fairhold, trained, later, name):
    assert (
        "would replace"
        in fairhold("audit", trained, *later, "--out", trained / name, status=2).stderr
    )
