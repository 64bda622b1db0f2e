"""`fairhold audit`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairhold.cli.auditing import audit_options, local_tables, show
from fairhold.cli.saved import saved_model

if TYPE_CHECKING:
    from fairhold.trained import TrainedModel


@click.command()
@saved_model
@local_tables
@click.option(
    "--compare",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A second model, to set beside the first on the same rows.",
)
@audit_options
def command(
    model: TrainedModel,
    tables: tuple[str, ...],
    compare: Path | None,
    options: dict[str, Any],
    out: tuple[Path, ...],
    about: Path | None,
    as_json: bool,
) -> None:
    """Audit the model in DIR on one table, or on one for each site, with or without labels.

    The groups, the label and the target are those of training, unless flags give others.
    """
    from fairhold.auditing.local import audit, result_beside, run_files
    from fairhold.report.files import check_outputs

    directory = click.get_current_context().params["directory"]
    check_outputs(out, run_files(directory))
    trained = result_beside(directory)
    found = audit(model, tables, compare=compare, trained=trained, out=out, about=about, **options)
    show(found, [model], out, as_json)
