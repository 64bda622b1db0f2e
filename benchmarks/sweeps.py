"""Time one sweep on 1 and on 2 workers, as whole commands, and print Markdown.

    python benchmarks/sweeps.py [SEEDS]

Run it on an idle machine. It exits with status 1 if the results differ.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

GRID = """
data = ["adult"]
methods = ["fedavg", "multi-krum", "rfa", "fairfed+multi-krum", "stratified"]
attacks = ["none", "sign-flip", "label-flip", "ipm"]
attackers = 3
alpha = 0.5
model = "logistic"
seeds = {seeds}
"""
RUNS_A_SEED = 20


def timed(folder, seeds, out, workers):
    """Seconds on the clock and on the processors, the workers' included."""
    (folder / "grid.toml").write_text(GRID.format(seeds=seeds))
    command = ["-m", "fairhold", "sweep", "grid.toml", "--out", out, "--workers", str(workers)]
    # Limiting the thread pools is the sweep's job.
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_THREADS")}
    started, before = time.perf_counter(), os.times()
    subprocess.run(
        [sys.executable, *command], cwd=folder, env=environment, check=True, stdout=subprocess.PIPE
    )
    after = os.times()
    spent = sum(after[2:4]) - sum(before[2:4])
    return time.perf_counter() - started, spent


def main(seeds):
    with TemporaryDirectory() as name:
        folder = Path(name)
        timed(folder, 1, "compile", 1)
        times = {
            "1 worker": timed(folder, seeds, "one", 1),
            "2 workers": timed(folder, seeds, "two", 2),
            "again, with every run stored": timed(folder, seeds, "two", 2),
        }
        one, two = ((folder / out / "results.csv").read_bytes() for out in ("one", "two"))
    print(f"| A sweep of {RUNS_A_SEED * seeds} runs on Adult | Seconds | CPU seconds | Speed-up |")
    print("| --- | --- | --- | --- |")
    for title, (clock, spent) in times.items():
        print(f"| {title} | {clock:.1f} | {spent:.1f} | {times['1 worker'][0] / clock:.2f}x |")
    print(f"\nThe results are {'identical' if one == two else 'DIFFERENT'}.")
    return one != two


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 24))
