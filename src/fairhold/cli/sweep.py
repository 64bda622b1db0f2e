"""`fairhold sweep`."""

from pathlib import Path

import click

from fairhold.cli.running import resumable, running_options
from fairhold.cli.terminal import say, show_table
from fairhold.errors import RunError

MOST_LINES, MOST_ERRORS = 40, 5
WITH_MARGINS = ("accuracy", "gap")
"""A terminal is too narrow for the others' margins, which the report has."""


@click.command()
@click.argument("grid", metavar="GRID.toml", type=click.Path(path_type=Path))
@running_options
def command(grid: Path, out: Path, workers: int | None, scheduler: str | None) -> None:
    """Run every combination in a grid, and write results.csv, plots and report.html to DIR.

    The grid holds the settings of train, and any list is an axis. Runs that DIR already holds are
    reused, so the same command resumes after a kill or extends a changed grid.

    \b
      data = ["adult"]
      methods = ["fedavg", "multi-krum", "stratified"]
      attacks = ["none", "sign-flip"]
      seeds = 5
    """
    from fairhold.experiments.measures import headline, with_margin
    from fairhold.experiments.runner import RESULTS_FILE
    from fairhold.experiments.sweep_report import arrange, failures
    from fairhold.experiments.sweeping import sweep
    from fairhold.outputs import REPORT_FILE

    with resumable() as progress:
        done = sweep(grid, out, workers=workers, scheduler=scheduler, progress=progress)
    shown = headline(done.records)
    bare = {f"{figure}_margin": None for figure in shown if figure not in WITH_MARGINS}
    for title, means in arrange(done.summary.head(MOST_LINES), done.axes):
        rows = [
            [row["row"], row["column"], *(with_margin(row | bare, figure) for figure in shown)]
            for row in means.iter_rows(named=True)
        ]
        say(title, style="bold")
        show_table(["Method", "Attack", *shown.values()], rows)
        say()
    if done.summary.height > MOST_LINES:
        say(f"The report has {done.summary.height - MOST_LINES:,} more lines.")
    runs, failed = done.table.height, done.table["error"].count()
    say(f"Runs: {runs:,}, of which {done.reused:,} reused and {failed:,} failed.")
    if unmeasured := done.table["verdict"].eq("unmeasured").sum():
        say(
            f"No fairness was asked for or measured in {unmeasured:,} of them, "
            "which name no sensitive attribute.",
            style="yellow",
        )
    for error, count, first in failures(done.table, done.axes)[:MOST_ERRORS]:
        say(f"{count:,} failed, such as {first}: {error}", style="yellow", stderr=True)
    say(f"The table is {out / RESULTS_FILE}, and the report is {out / REPORT_FILE}")
    if failed == runs:
        raise RunError("Every run failed.")
