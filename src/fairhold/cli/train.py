"""`fairhold train`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from fairhold.cli.options import out_folder, overwrite_flag, settings_options
from fairhold.cli.terminal import compile_notice, progress_bar, say
from fairhold.errors import RunError
from fairhold.settings import Settings

if TYPE_CHECKING:
    from fairhold.result import Result

MOST_ROWS_TO_TRAIN_TWICE = 1_000_000


@click.command()
@out_folder
@overwrite_flag
@settings_options
def command(settings: Settings, out: Path, overwrite: bool) -> None:
    """Train a fair model, and write it to DIR with report.html and result.json.

    DATA is a built-in name (adult, meps), one table, or one table for each client. After Ctrl-C,
    the same command carries on from where it stopped.
    """
    from fairhold.cli.summary import show_run
    from fairhold.coordinator.training import Run
    from fairhold.outputs import CHECKPOINT_FILE, prepare_folder, write_run
    from fairhold.simulation import simulate

    prepare_folder(out, overwrite)
    checkpoint = out / CHECKPOINT_FILE
    if checkpoint.exists():
        say(f"Resuming from {checkpoint}.", stderr=True)
    try:
        with compile_notice(), progress_bar("Training") as progress:
            run = simulate(settings, progress=progress, checkpoint=checkpoint)
            accuracy = _unconstrained_accuracy(run.result)
    except KeyboardInterrupt:
        if checkpoint.exists():
            raise RunError(f"Stopped. The same command resumes from {checkpoint}.") from None
        raise
    run = Run(replace(run.result, unconstrained_accuracy=accuracy), run.model)
    write_run(run, out)
    checkpoint.unlink(missing_ok=True)
    show_run(run, out)


def _unconstrained_accuracy(result: Result) -> float | None:
    """The accuracy with no target, where a second run is cheap and spends no privacy budget."""
    from fairhold.simulation import simulate

    settings = result.settings
    if (
        (settings.method, settings.model) != ("stratified", "logistic")
        or settings.max_gap == 1
        or settings.privacy_epsilon
        or result.training.accuracy.rows > MOST_ROWS_TO_TRAIN_TWICE
    ):
        return None
    try:
        twin = simulate(replace(settings, max_gap=1.0, certify=False)).result
    except RunError:
        return None  # The comparison is not worth losing a finished run for.
    same_rows = twin.evaluation.accuracy.rows == result.evaluation.accuracy.rows
    return twin.accuracy if same_rows else None
