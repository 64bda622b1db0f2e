"""`fairhold leaderboard`."""

from pathlib import Path

import click

from fairhold.cli.running import resumable, running_options
from fairhold.cli.terminal import say, show_table
from fairhold.errors import RunError

PAGE_FILE = "leaderboard.md"


@click.command()
@running_options
@click.option(
    "--only", multiple=True, metavar="NAME", help="A federation or a method to run. Repeatable."
)
@click.option(
    "--rival", multiple=True, metavar="METHOD", help="Another method to rank. Repeatable."
)
@click.option("--quick", is_flag=True, help="One federation, few rivals and attacks, 3 seeds.")
@click.option("--seeds", type=click.IntRange(1, 1000), metavar="N", help="[default: 10]")
@click.option(
    "--first-seed", type=click.IntRange(0, 2**32), default=1000, show_default=True, metavar="N"
)
@click.option(
    "--screening-seeds",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="On how many of the seeds to look for each method's worst attacks.  [default: 1]",
)
def command(
    out: Path,
    workers: int | None,
    scheduler: str | None,
    only: tuple[str, ...],
    rival: tuple[str, ...],
    quick: bool,
    seeds: int | None,
    first_seed: int,
    screening_seeds: int,
) -> None:
    """Rank stratified and its rivals by regret under each one's own worst attack.

    Regret is the accuracy lost against the oracle plus the gap in excess of the oracle's. It writes
    leaderboard.md and results.csv to DIR, and fails if any run's bound is below its true gap. The
    same command resumes.
    """
    from fairhold.experiments.job import check_names
    from fairhold.experiments.leaderboard.contest import hold_contest, make_plan
    from fairhold.experiments.leaderboard.scores import Scores
    from fairhold.experiments.leaderboard.standings import Standings
    from fairhold.experiments.runner import RESULTS_FILE, Runner
    from fairhold.outputs import encode_table, write_files
    from fairhold.settings import Settings

    chosen = range(first_seed, first_seed + (seeds or (3 if quick else 10)))
    plan = make_plan(chosen, screening_seeds, only, rival, quick)
    for method in rival:
        check_names(Settings(method=method))
    with resumable() as progress:
        scores = Scores(Runner(out, workers, scheduler, progress))
        scores.runner.prepare([PAGE_FILE, RESULTS_FILE])
        hold_contest(plan, scores)
    standings = Standings(plan, scores)
    write_files(
        out, {RESULTS_FILE: encode_table(scores.runs), PAGE_FILE: standings.page().encode()}
    )
    say("Regret under each method's own worst attack", style="bold")
    show_table(*standings.headline())
    say()
    for note in plan.notes:
        say(note, style="yellow")
    if failed := scores.runs["error"].count():
        say(f"{failed:,} of {scores.runs.height:,} runs failed.", style="yellow")
    say(f"The tables are in {out / PAGE_FILE}, and every run is in {out / RESULTS_FILE}")
    if standings.violations().height:
        raise RunError(standings.soundness())
    say(standings.soundness())
