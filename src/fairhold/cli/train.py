"""`fairhold train`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from fairhold.cli.auditing import about_file
from fairhold.cli.options import out_folder, overwrite_flag, settings_options
from fairhold.cli.terminal import compile_notice, progress_bar, say
from fairhold.errors import RunError
from fairhold.settings import Settings

if TYPE_CHECKING:
    from fairhold.coordinator.training import Run

MOST_ROWS_TO_TRAIN_AGAIN = 1_000_000


@click.command()
@out_folder
@overwrite_flag
@about_file
@settings_options
def command(settings: Settings, out: Path, overwrite: bool, about: Path | None) -> None:
    """Train a fair model, and write it to DIR with report.html and result.json.

    DATA is a built-in name (adult, meps), one table, or one table for each client. After Ctrl-C,
    the same command carries on from where it stopped.
    """
    from fairhold.cli.summary import show_run
    from fairhold.coordinator.training import Run
    from fairhold.outputs import CHECKPOINT_FILE, claim_folder, write_run
    from fairhold.report.files import read_about
    from fairhold.simulation import simulate

    text, checkpoint = read_about(about), out / CHECKPOINT_FILE
    warn = partial(say, stderr=True)
    with claim_folder(out, overwrite):
        if checkpoint.exists():
            say(f"Resuming from {checkpoint}.", stderr=True)
        try:
            with compile_notice(), progress_bar("Training") as progress:
                run = simulate(settings, progress=progress, checkpoint=checkpoint, warn=warn)
                run = _with_prices(run)
        except KeyboardInterrupt:
            if checkpoint.exists():
                raise RunError(f"Stopped. The same command resumes from {checkpoint}.") from None
            raise
        run = Run(replace(run.result, about=text), run.model)
        write_run(run, out)
        checkpoint.unlink(missing_ok=True)
    show_run(run, out)


def _with_prices(run: Run) -> Run:
    """Add the accuracy with no target, and with no distrust, where more runs are cheap and spend
    no privacy budget."""
    from fairhold.coordinator.training import Run
    from fairhold.models.linear import LinearModel
    from fairhold.simulation import simulate

    result, settings = run.result, run.result.settings
    if (
        settings.method != "stratified"
        or not settings.sensitive
        or not isinstance(run.model.model, LinearModel)
        or settings.privacy_epsilon
        or sum(client.rows for client in result.clients) > MOST_ROWS_TO_TRAIN_AGAIN
    ):
        return run

    def accuracy(**changes: Any) -> float | None:
        if (other := replace(settings, **changes)) == settings:
            return None
        try:
            twin = simulate(other).result
        except RunError:
            return None  # The comparison is not worth losing a finished run for.
        same_rows = twin.evaluation.accuracy.rows == result.evaluation.accuracy.rows
        return twin.accuracy if same_rows else None

    unconstrained = accuracy(max_gap=1.0, min_ratio=None)
    trusting = accuracy(certify=False) if result.tolerate else None
    priced = replace(result, unconstrained_accuracy=unconstrained, trusting_accuracy=trusting)
    return Run(priced, run.model)
