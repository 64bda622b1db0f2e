"""One pass through every dependency. `run.py lowest` runs it on their lower bounds."""

import numpy as np
import onnx
import polars as pl
import pytest
from click.testing import CliRunner
from clinics import patients

from fairhold import FederatedClassifier, InputError
from fairhold.cli import main
from fairhold.outputs import claim_folder

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = patients(600)


def run(command):
    done = CliRunner().invoke(main, command, catch_exceptions=False)
    assert done.exit_code == 0, done.output


def test_the_commands(tmp_path):
    table, out = tmp_path / "rows.csv", tmp_path / "run"
    ROWS.write_csv(table)
    run(f"train {table} --label ill --sensitive sex --client-column site --missing 999 --out {out}")
    run(f"predict {out} {table} --reasons 2 --out {tmp_path / 'answers.csv'}")
    run(f"audit {out} {table}")
    run(f"export {out} --out {tmp_path / 'model.onnx'}")
    onnx.checker.check_model(tmp_path / "model.onnx")
    answers = pl.read_csv(tmp_path / "answers.csv")["prediction"]
    assert answers.to_list() == FederatedClassifier.load(out).predict(ROWS).tolist()
    assert "<svg" in (out / "report.html").read_text("utf-8")


def test_a_sweep(tmp_path):
    from fairhold import sweep

    ROWS.write_csv(tmp_path / "rows.csv")
    grid = {"data": str(tmp_path / "rows.csv"), "label": "ill", "sensitive": "sex", "rounds": 2}
    done = sweep(grid | {"method": ["median", "fedavg"]}, tmp_path / "sweep", workers=1)
    assert done.table["error"].to_list() == [None, None]


def test_columns_of_a_polars_table_go_by_name():
    X = ROWS.select("height", "marker", "sex")
    model = FederatedClassifier(sensitive="sex", n_clients=3).fit(X, ROWS["ill"])
    np.testing.assert_array_equal(model.predict(X.drop("sex")), model.predict(X))
    for wrong in (X.select("marker", "height", "sex"), X.drop("height")):
        with pytest.raises(ValueError, match=r"feature names|columns of fit"):
            model.predict(wrong)


def test_a_second_run_into_one_folder_is_refused(tmp_path):
    with claim_folder(tmp_path, overwrite=False), pytest.raises(InputError, match="Another run"):
        claim_folder(tmp_path, overwrite=True).__enter__()
    with claim_folder(tmp_path, overwrite=False):
        pass
    assert not list(tmp_path.iterdir())
