import shutil

import polars as pl
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from scipy import stats

from fairhold import InputError, Settings, simulate, sweep
from fairhold.attacks import ATTACKS
from fairhold.cli import main
from fairhold.experiments.job import Job, run_job
from fairhold.experiments.reference import WithReference
from fairhold.simulation import draw_attackers

OWN_CODE = """
import numpy as np

def middle(updates):
    return np.median(updates, axis=0)

def broken(updates):
    raise ValueError("=1+1 <script>")

def opposite(honest):
    return -2 * honest.mean(axis=0)
"""


@pytest.mark.usefixtures("no_plots")
class TestWithoutPlots:
    def test_a_row_is_the_run_that_train_does(self, grid, table, tmp_path):
        done = sweep(grid, tmp_path, workers=0)
        common = {key: grid[key] for key in ("label", "clients", "alpha", "model", "rounds")}
        settings = Settings(
            data=(str(table),), sensitive=("sex",), method="median", attack="sign-flip", **common
        )
        alone = simulate(settings).result
        row = done.table.filter(method="median", attack="sign-flip", seed=0).row(0, named=True)
        assert (row["accuracy"], row["gap"]) == (alone.accuracy, alone.gaps["sex"])
        assert pl.read_csv(tmp_path / "results.csv")["accuracy"].equals(done.table["accuracy"])

    def test_the_interval_is_students(self, grid, tmp_path):
        done = sweep(
            grid | {"methods": "fedavg", "attacks": "none", "seeds": 4}, tmp_path, workers=0
        )
        low, high = stats.ttest_1samp(done.table["gap"], 0).confidence_interval()
        assert done.summary["gap"][0] == pytest.approx((low + high) / 2)
        assert done.summary["gap_margin"][0] == pytest.approx((high - low) / 2)

    def test_a_client_that_a_rule_drops_is_still_scored(self, grid, tmp_path):
        changes = {"methods": ["fedavg", "krum"], "attacks": "none", "alpha": 0.3, "seeds": 1}
        plain, krum = (r.result for r in sweep(grid | changes, tmp_path, workers=0).records)
        assert any(client.excluded for client in krum.clients)
        assert krum.evaluation.accuracy.rows == plain.evaluation.accuracy.rows

    def test_runs_with_and_without_an_attack_are_scored_on_the_same_rows(self, grid, tmp_path):
        grid |= {"methods": "krum", "seeds": 1}
        done = sweep(grid, tmp_path, workers=0)
        clean, attacked = (record.result.evaluation for record in done.records)
        alone = sweep(grid | {"attacks": "none"}, tmp_path, workers=0)
        everyone = alone.records[0].result.evaluation
        assert clean.accuracy.rows == attacked.accuracy.rows < everyone.accuracy.rows
        assert clean.majority_accuracy == attacked.majority_accuracy
        for column in ("model_sha256", "honest_excluded", "attackers_excluded"):
            assert done.table[column][0] == alone.table[column][0]

    def test_only_what_is_new_or_damaged_is_run_again(self, grid, tmp_path):
        first = sweep(grid, tmp_path, workers=0)
        cut, emptied, *_ = (tmp_path / "records").iterdir()
        cut.write_bytes(cut.read_bytes()[:-9])
        emptied.write_bytes(b"")
        again = sweep(grid, tmp_path, workers=0)
        assert (first.reused, again.reused) == (0, 6)
        assert again.table.equals(first.table)
        assert sweep(grid | {"seeds": 3}, tmp_path, workers=0).reused == 8
        assert sweep(grid | {"rounds": 4}, tmp_path, workers=0).reused == 0

    def test_an_edited_table_or_rule_is_run_again(self, grid, table, tmp_path):
        rows, code = shutil.copy(table, tmp_path), tmp_path / "own.py"
        code.write_text(OWN_CODE)
        grid |= {"data": rows, "methods": ["fedavg", f"{code}:middle"], "attacks": "none"}
        first = sweep(grid, tmp_path, workers=0)
        code.write_text(OWN_CODE.replace("np.median", "np.max"))
        second = sweep(grid, tmp_path, workers=0)
        assert second.reused == 2
        assert second.table["model_sha256"][3] != first.table["model_sha256"][3]
        pl.read_csv(rows).head(1000).write_csv(rows)
        third = sweep(grid, tmp_path, workers=0)
        assert third.reused == 0
        assert third.records[0].result.evaluation.accuracy.rows == pytest.approx(250, abs=3)

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"methods": ["fedavg", "medain"]}, "Did you mean 'median'"),
            ({"attacks": ["sign-flop"]}, "Did you mean 'sign-flip'"),
            ({"methods": "ndc", "options": {"ndc.treshold": 1}}, "Did you mean 'threshold'"),
            ({"methods": "nowhere.py:rule"}, "could not be loaded"),
            ({"methods": "__main__:rule"}, "Put it in a file"),
            ({"label": ["y", "z"]}, "'z'"),
            ({"data": "nowhere.csv"}, "nowhere.csv"),
            ({"population": "nowhere.csv"}, "nowhere.csv"),
        ],
    )
    def test_mistakes_are_refused_before_anything_is_written(self, grid, tmp_path, change, message):
        with pytest.raises(InputError, match=message):
            sweep(grid | change, tmp_path / "out")
        assert not (tmp_path / "out").exists()

    def test_another_commands_outputs_are_not_replaced(self, grid, tmp_path):
        (tmp_path / "report.html").write_text("a model's")
        with pytest.raises(InputError, match=r"already holds report\.html"):
            sweep(grid, tmp_path, workers=0)
        assert (tmp_path / "report.html").read_text() == "a model's"


@pytest.mark.parametrize("shares", ["honest", "all"])
def test_true_shares_are_those_of_the_training_rows(table, shares, monkeypatch):
    from fairhold.coordinator import training

    read, given = training.read_population, []
    monkeypatch.setattr(training, "read_population", lambda *a: given.append(read(*a)) or given[0])
    settings = Settings(data=(str(table),), label="y", sensitive=("sex",), attack="label-flip")
    job = Job(settings, shares=shares)
    assert run_job(job, "").error is None
    sites = job.load()
    honest = ~draw_attackers(settings, 10)[sites.client] | (shares == "all")
    counts = (
        sites.table.filter(honest & ~sites.held_out).group_by("sex", "y").len().sort("sex", "y")
    )
    assert given[0] == pytest.approx((counts["len"] / counts["len"].sum()).to_numpy())


def test_reference_rows_are_honest_unlabelled_and_in_no_clients_rows(table):
    values = {"label": "y", "sensitive": ("sex",), "model": "logistic", "alpha": 5, "clients": 5}
    settings = Settings(data=(str(table),), attack="label-flip", **values)
    sites, honest = Job(settings).load(), ~draw_attackers(settings, 5)
    reference = WithReference(sites, honest, 200).reference
    assert "y" not in reference.columns
    taken = sites.table["a"].is_in(reference["a"].implode()).to_numpy()
    assert taken.sum() == 200
    assert honest[sites.client[taken]].all()
    assert not sites.held_out[taken].any()
    plain, anchored = (run_job(Job(settings, reference_rows=n), "").result for n in (0, 200))
    assert anchored.training.accuracy.rows == plain.training.accuracy.rows - 200
    assert anchored.evaluation.accuracy.rows == plain.evaluation.accuracy.rows
    assert "over a third" in run_job(Job(settings, reference_rows=500), "").error


def test_the_command_runs_a_users_code_and_reports_its_failures_as_text(table, tmp_path):
    (tmp_path / "own.py").write_text(OWN_CODE)
    (tmp_path / "grid.toml").write_text(f"""
        data = ["=$x^$<script>"]
        methods = ["median", "own.py:middle", "own.py:broken"]
        attacks = ["ipm", "own.py:opposite"]
        seeds = 2
        rounds = 5
        [setups."=$x^$<script>"]
        data = '{table}'
        label = "y"
        sensitive = "sex"
    """)
    out = tmp_path / "out"
    (out / "plots").mkdir(parents=True)
    (out / "records").mkdir()
    (out / "plots" / "heat-map-2.png").touch()
    arguments = ["sweep", str(tmp_path / "grid.toml"), "--out", str(out), "--workers", "0"]
    ran = CliRunner().invoke(main, arguments)
    assert ran.exit_code == 0, ran.output
    assert "4 failed" in ran.output
    results = pl.read_csv(out / "results.csv")
    assert set(results["data"]) == {"'=$x^$<script>"}
    assert set(results.filter(method="own.py:broken")["error"]) == {"ValueError: =1+1 <script>"}
    # The user's rule and attack are the built-in ones, written again.
    assert results.filter(seed=0)["accuracy"].drop_nulls().n_unique() == 1
    page = (out / "report.html").read_text()
    assert "<script>" not in page
    assert page.count("data:image/png") == 2
    plots = sorted(path.name for path in (out / "plots").iterdir())
    assert plots == ["accuracy-against-gap-1.png", "heat-map-1.png"]


def test_no_run_changes_the_split_that_the_next_one_shares(table):
    settings = Settings(data=(str(table),), label="y", sensitive=("sex",), clients=5, rounds=2)
    settings = replace(settings, model="logistic", alpha=5)
    first = run_job(Job(settings), "shared")
    for attack in ATTACKS:
        assert run_job(Job(replace(settings, attack=attack)), "shared").error is None, attack
    assert run_job(Job(settings), "shared").result == first.result
