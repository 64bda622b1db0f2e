"""How a run's time grows with ten times the clients, the groups or the columns.

python benchmarks/growth.py [clients] [groups] [columns]

A time is the processor time from a table in memory to the result. The rows grow with the clients
and with the groups, so that each keeps its size.
"""

import sys
import time

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from fairhold import Settings
from fairhold.data.sites import sites_from_frame
from fairhold.experiments.markdown import table
from fairhold.simulation import simulate

USUAL = {"clients": 10, "groups": 2, "columns": 10}
CASES = {"clients": (200, 12), "groups": (50, 12), "columns": (200, 30)}
"""The smaller size, and the most that ten times as much may cost."""
METHODS = ("stratified", "median")


def rows_for(clients: int, groups: int, columns: int) -> pl.DataFrame:
    """A logistic label whose rate differs by group."""
    random = np.random.default_rng(100)
    rows = max(100 * clients, 800 * groups, 10_000)
    x, group = random.normal(size=(rows, columns)), random.integers(groups, size=rows)
    x[:, 0] += np.linspace(-0.5, 0.5, groups)[group]
    weights = 1 / np.arange(1, columns + 1)
    y = 2 * x @ weights + random.logistic(size=rows) > 0
    return pl.DataFrame(x).with_columns(y=y, group=pl.Series(group).cast(pl.String))


def timed(method: str, **sizes: int) -> tuple[float, int]:
    """The seconds and the rounds of one run."""
    sizes = USUAL | sizes
    frame = rows_for(**sizes)
    settings = Settings(
        label="y", sensitive=("group",), clients=sizes["clients"], method=method, seed=100
    )
    start = time.process_time()
    result = simulate(settings, sites=sites_from_frame(frame, settings)).result
    return time.process_time() - start, result.rounds


def main() -> None:
    threadpool_limits(1)  # a thread that spins while it waits would count as processor time
    rows = []
    for method in METHODS:
        timed(method)  # compiles
        for name, (size, most) in CASES.items():
            if name in sys.argv or len(sys.argv) == 1:
                runs = [timed(method, **{name: each}) for each in (size, 10 * size)]
                times = (f"{seconds:.2f} ({rounds})" for seconds, rounds in runs)
                case, factor = f"{size:,} to {10 * size:,} {name}", runs[1][0] / runs[0][0]
                rows.append([f"`{method}`", case, *times, f"{factor:.1f}x", f"{most}x"])
    print(table(["Method", "Growth", "Seconds (rounds)", "At ten times", "Factor", "Aim"], rows))


if __name__ == "__main__":
    main()
