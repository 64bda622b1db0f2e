import subprocess
import sys
import time

import psutil
import pytest

from fairhold.experiments.sweeping import sweep

pytestmark = pytest.mark.usefixtures("no_plots")


def test_results_do_not_depend_on_the_workers(grid, tmp_path):
    # At the usual target this table leaves only the constant model, the same in every run.
    grid |= {"methods": ["fedavg", "stratified"], "max_gap": 0.4}
    for workers in (0, 1, 2):
        done = sweep(grid, tmp_path / str(workers), workers=workers)
        assert done.table["model_sha256"].n_unique() == 8
    for name in ("results.csv", "summary.csv", "report.html"):
        assert len({(tmp_path / str(n) / name).read_bytes() for n in (0, 1, 2)}) == 1


def test_a_run_that_kills_its_worker_fails_alone(grid, tmp_path):
    (tmp_path / "own.py").write_text("import os\ndef crash(updates): os._exit(1)")
    methods = ["fedavg", f"{tmp_path / 'own.py'}:crash", "median"]
    done = sweep(grid | {"methods": methods, "attacks": "none", "seeds": 1}, tmp_path, workers=1)
    assert done.table["error"].is_null().to_list() == [True, False, True]
    assert "worker died" in done.table["error"][1]


def test_a_kill_loses_no_finished_run_and_leaves_no_worker(grid, tmp_path):
    script = f"""if True:
        import time
        from fairhold.experiments.sweeping import sweep
        def stall(done, total):
            if done == 3:
                print(done, flush=True)
                time.sleep(600)
        sweep({grid!r}, {str(tmp_path / "out")!r}, workers=1, progress=stall)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"3"
        helpers = psutil.Process(process.pid).children()
        process.kill()
    resumed = sweep(grid, tmp_path / "out", workers=0)
    assert resumed.reused == 3
    assert resumed.table.equals(sweep(grid, tmp_path / "unbroken", workers=0).table)
    assert helpers
    for _ in range(600):
        if not (helpers := [each for each in helpers if _alive(each)]):
            break
        time.sleep(0.1)
    assert not helpers


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
