import json
import shutil

import numpy as np
import polars as pl
import pytest
from clinics import patients
from fairlearn import metrics

from fairhold import load, load_result


@pytest.fixture
def predict(fairhold, trained, tmp_path):
    def run(frame, model=trained):
        frame.write_csv(tmp_path / "new.csv")
        done = fairhold("predict", model, tmp_path / "new.csv", "--out", tmp_path / "out" / "p.csv")
        written = pl.read_csv(tmp_path / "out" / "p.csv", schema_overrides={"prediction": str})
        return written, done.stderr

    return run


def test_predictions_are_in_order_and_need_neither_label_nor_group(predict, trained):
    rows = patients(50, seed=1)
    written, _ = predict(rows.select("pain", "marker", "height"))
    assert written.columns == ["prediction", "score", "probability"]
    assert written["prediction"].to_list() == load(trained).predict(rows).tolist()
    assert ((written["score"] >= 0.5) == (written["prediction"] == "yes")).all()


def test_an_unseen_category_is_predicted_and_named(predict):
    written, said = predict(patients(3).with_columns(pain=pl.lit("burning")))
    assert len(written) == 3
    assert "'burning'" in said


def test_a_column_that_an_export_left_empty_is_named(predict):
    _, said = predict(patients(3).with_columns(marker=None, pain=None))
    assert "Missing in every row, though the model uses them: 'marker', 'pain'" in said


@pytest.mark.parametrize(
    ("labels", "written"),
    [(("<=50K", ">50K"),) * 2, (("-1", "1"),) * 2, (("=1+1", "@x"), ("'=1+1", "'@x"))],
)
def test_predictions_are_the_labels_own_values_but_never_formulas(
    fairhold, roles, predict, tmp_path, labels, written
):
    rows = patients(400, labels=labels)
    rows.write_csv(tmp_path / "t.csv")
    fairhold("train", tmp_path / "t.csv", *roles, "--positive", labels[1], "--out", tmp_path)
    assert set(predict(rows, tmp_path)[0]["prediction"]) == set(written)


def test_a_missing_column_is_named(fairhold, trained, tmp_path):
    patients(5).drop("marker").write_csv(tmp_path / "t.csv")
    done = fairhold("predict", trained, tmp_path / "t.csv", "--out", tmp_path / "p.csv", status=2)
    assert "'marker'" in done.stderr
    assert not (tmp_path / "p.csv").exists()


@pytest.mark.parametrize("name", ["t.csv", "model.safetensors", "result.json"])
def test_the_output_never_replaces_an_input(fairhold, trained, table, tmp_path, name):
    folder = shutil.copytree(trained, tmp_path / "run")
    shutil.copy(table, folder / "t.csv")
    before = (folder / name).read_bytes()
    fairhold("predict", folder, folder / "t.csv", "--out", folder / name, status=2)
    assert (folder / name).read_bytes() == before


def test_an_audit_of_the_training_rows_repeats_the_result(fairhold, trained, table):
    result = load_result(trained)
    said = fairhold("audit", trained, table).stdout
    assert f"Accuracy {result.accuracy:.1%}" in said
    assert f"statistical parity {result.gaps['sex']:.3f}" in said


@pytest.mark.parametrize("column", ["sex", "site"])
def test_an_audit_equals_fairlearn_with_groups_that_training_never_saw(
    fairhold, trained, tmp_path, column
):
    rows = pl.concat([patients(300, seed=1), patients(100, seed=2, groups=("X", "M"))])
    unlabelled = patients(7, seed=3).with_columns(ill=pl.lit(None, str))
    pl.concat([unlabelled, rows]).write_csv(tmp_path / "t.csv")
    flags = ["--json"] if column == "sex" else ["--json", "--sensitive", column]
    audit = json.loads(fairhold("audit", trained, tmp_path / "t.csv", *flags).stdout)
    truth, predicted = (rows["ill"] == "yes").to_numpy(), load(trained).predict(rows) == "yes"
    gaps, groups = audit["attributes"][column]["gaps"], rows[column].to_numpy()
    assert audit["accuracy"]["value"] == pytest.approx(np.mean(truth == predicted))
    for metric, theirs in {
        "spd": metrics.demographic_parity_difference,
        "equalized-odds": metrics.equalized_odds_difference,
    }.items():
        assert gaps[metric] == pytest.approx(theirs(truth, predicted, sensitive_features=groups))
    assert audit["notes"][-1] == "Left out 7 rows with no 'ill'."


def test_export_writes_a_file_that_onnx_runtime_loads(fairhold, trained, tmp_path):
    import onnxruntime

    fairhold("export", trained, "--out", tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert {each.name for each in session.get_inputs()} == {"height", "marker", "pain"}


def test_a_torch_model_is_used_only_with_the_module_that_the_user_names(
    fairhold, table, roles, tmp_path
):
    (tmp_path / "net.py").write_text(
        "import torch\nbuild = lambda width: torch.nn.Linear(width, 1)"
    )
    model, out = ["--model", f"{tmp_path / 'net.py'}:build"], ["--out", tmp_path / "p.csv"]
    fairhold("train", table, *roles, *model, "--rounds", 3, "--out", tmp_path)
    assert "--model" in fairhold("predict", tmp_path, table, *out, status=2).stderr
    fairhold("predict", tmp_path, table, *model, *out)
    assert len(pl.read_csv(tmp_path / "p.csv")) == 1600


def test_a_row_with_no_values_keeps_its_place(predict):
    rows = patients(6, seed=1).select("height", "marker", "pain")
    gapped = pl.concat([rows[:3], rows.clear(1), rows[3:]])
    assert predict(gapped)[0][[0, 1, 2, 4, 5, 6]].equals(predict(rows)[0])


def test_a_column_in_other_units_is_pointed_out(predict):
    rows = patients(50, seed=1)
    assert "check the units" not in predict(rows)[1]
    assert "check the units: 'height'" in predict(rows.with_columns(pl.col("height") * 10))[1]


def test_a_runs_files_are_safe_when_the_model_is_named_by_its_file(fairhold, trained, table):
    out = trained / "result.json"
    done = fairhold("predict", trained / "model.safetensors", table, "--out", out, status=2)
    assert "would replace" in done.stderr


def test_an_audit_says_what_its_figures_leave_out_or_merge(fairhold, table, roles, tmp_path):
    fairhold("train", table, *roles, "--positive", "yes", "--out", tmp_path)
    ill = pl.when(pl.int_range(pl.len()) < 9).then(pl.lit("pending")).otherwise("ill")
    patients(groups=("F", "X")).with_columns(ill=ill).write_csv(tmp_path / "new.csv")
    printed = fairhold("audit", tmp_path, tmp_path / "new.csv").stdout
    assert "no audited rows, or too few to report on: 'M'" in printed
    assert "'no', 'pending' all count as negative" in printed
