"""The worked example of docs/methods.md, as a user would run it."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from fairhold import sweep
from fairhold.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "methods.md"
NAME = "mine.py:SignVote"


@pytest.fixture(autouse=True)
def in_a_folder_with_the_example(tmp_path, monkeypatch):
    code = re.search(r'title="my_method.py"\n(.*?)```', PAGE.read_text(), re.DOTALL)[1]
    (tmp_path / "mine.py").write_text(code)
    monkeypatch.chdir(tmp_path)


def test_it_trains_from_the_command_line():
    arguments = f"train adult --method {NAME} --model logistic --alpha 5 --rounds 30 --out run"
    ran = CliRunner().invoke(main, arguments.split())
    assert ran.exit_code == 0, ran.output
    assert json.loads(Path("run/result.json").read_text())["accuracy"] > 0.82


def test_it_takes_options_and_meets_attacks_in_a_sweeps_worker():
    grid = {"data": "adult", "model": "logistic", "alpha": 5, "rounds": 30, "method": NAME}
    grid |= {"attacks": ["none", "sign-flip"], "options": {f"{NAME}.rate": [0.05, 0.1]}}
    table = sweep(grid, "runs", workers=1).table
    assert table["error"].count() == 0
    assert table["model_sha256"].n_unique() == 4
    assert table["accuracy"].min() > 0.8
