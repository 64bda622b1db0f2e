"""A grid of runs, from its file to its tables, plots and report."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

from fairhold.config import read_toml
from fairhold.errors import InputError
from fairhold.experiments.grid import Cell, expand
from fairhold.experiments.job import Record
from fairhold.experiments.measures import HEADLINE, over_seeds, tabulate
from fairhold.experiments.runner import RESULTS_FILE, Runner
from fairhold.experiments.sweep_report import PLOTS, panels, render_sweep
from fairhold.federation.loop import OnProgress
from fairhold.outputs import REPORT_FILE, encode_table, write_files
from fairhold.storage import pack

SUMMARY_FILE = "summary.csv"
_SUMMARISED = (*HEADLINE, "bound", "honest_excluded", "attackers_excluded")


@dataclass(frozen=True)
class Sweep:
    """A finished sweep."""

    axes: list[str]
    """The columns that say what was run, other than the seed."""
    table: pl.DataFrame
    """A row for each run: its place on each axis, then its figures or its error."""
    summary: pl.DataFrame
    """Means over seeds, with the margins of their 95% intervals."""
    records: list[Record]
    """For each row of `table`, the job and its whole `Result`."""
    reused: int
    """How many of the runs were already in the folder."""


def sweep(
    grid: str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: OnProgress | None = None,
) -> Sweep:
    """Run every combination of a grid, given as a TOML file or as the same keys in a dict.

    Runs that `out` already holds are reused. `workers` is the number of processes: by default one
    for each core, and 0 to run in this one. `scheduler` is a Dask cluster's address instead.
    """
    if isinstance(grid, Mapping):
        cells = expand(grid, Path.cwd())
    else:
        cells = expand(read_toml(Path(grid)), Path(grid).absolute().parent)
    jobs = [cell.job for cell in cells]
    runner = Runner(Path(out), workers, scheduler, progress)
    runner.check(jobs)
    _check_data(cells)
    runner.prepare([RESULTS_FILE, SUMMARY_FILE, REPORT_FILE, PLOTS])
    records = runner.run(jobs)

    table = tabulate((cell.labels for cell in cells), records)
    axes = [name for name in cells[0].labels if name != "seed"]
    extras = [name for name in table.columns if name.startswith("gap:")]
    extras += ["attack_success"] * bool(table["attack_success"].count())
    summary = over_seeds(table, axes, [*_SUMMARISED, *extras])
    write_files(
        runner.out, {RESULTS_FILE: encode_table(table), SUMMARY_FILE: encode_table(summary)}
    )

    drawn = panels(summary, axes, jobs)
    write_files(runner.out / PLOTS, {name: png for each in drawn for name, png in each.plots})
    kept = {name for each in drawn for name, _ in each.plots}
    for kind in ("heat-map", "accuracy-against-gap"):
        for earlier in (runner.out / PLOTS).glob(f"{kind}-*.png"):
            if earlier.name not in kept:
                earlier.unlink()
    write_files(runner.out, {REPORT_FILE: render_sweep(drawn, table, axes, records).encode()})
    return Sweep(axes, table, summary, records, runner.reused)


def _check_data(cells: Iterable[Cell]) -> None:
    """Read each table once now, so that a wrong path or column does not fail a thousand runs."""
    seen = set()
    for cell in cells:
        job = cell.job.split
        for file in (cell.job.settings.population, cell.job.settings.reference):
            if file and not Path(file).is_file():
                raise InputError(f"There is no file {file}.")
        key = pack((replace(job.settings, seed=0, alpha=1.0, clients=2, model=""), job.outlier))
        if key not in seen:
            seen.add(key)
            job.load()
