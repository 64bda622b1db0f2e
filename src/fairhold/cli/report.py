"""`fairhold report`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from fairhold.cli.auditing import about_file
from fairhold.cli.saved import saved_model
from fairhold.cli.terminal import say

if TYPE_CHECKING:
    from fairhold.trained import TrainedModel


@click.command()
@saved_model
@click.option(
    "--out",
    required=True,
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A report (.html) or a model card (.md). Repeatable.",
)
@about_file
def command(model: TrainedModel, out: tuple[Path, ...], about: Path | None) -> None:
    """Write the model card of the run in DIR, or its report again with your own text."""
    from fairhold.outputs import load_result
    from fairhold.report.files import check_outputs, read_about, write_documents

    check_outputs(out, [], (".html", ".md"))
    result = load_result(click.get_current_context().params["directory"])
    write_documents(replace(result, about=read_about(about) or result.about), model, out)
    for path in out:
        say(f"Wrote {path}", stderr=True)
