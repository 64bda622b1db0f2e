"""`fairhold audit-scores`."""

from pathlib import Path
from typing import Any

import click

from fairhold.cli.auditing import audit_options, local_tables, show
from fairhold.cli.terminal import compile_notice


@click.command()
@local_tables
@click.option("--score", required=True, metavar="COL", help="The model's scores, or its decisions.")
@click.option(
    "--threshold",
    type=float,
    metavar="T",
    help="The least score that gets a yes. For scores from 0 to 1 it is 0.5 by default.",
)
@click.option("--compare", metavar="COL", help="A second model's scores or decisions.")
@click.option("--compare-threshold", type=float, metavar="T", help="Its threshold, if it differs.")
@audit_options
def command(
    tables: tuple[str, ...],
    options: dict[str, Any],
    out: tuple[Path, ...],
    as_json: bool,
    **rest: Any,
) -> None:
    """Audit any model from a column of its scores or decisions, in one table or one for each site.

    The target is by default a gap of 0.05 in statistical parity.
    """
    from fairhold.auditing.local import audit_scores

    with compile_notice():
        show(audit_scores(tables, out=out, **rest, **options), [], out, as_json)
