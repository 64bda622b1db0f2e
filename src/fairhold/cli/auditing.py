"""What the commands that audit have in common: their flags, and how they hand over the result."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from fairhold.cli.options import Callback
from fairhold.cli.terminal import say
from fairhold.errors import InputError
from fairhold.result import AUDIT_SETTINGS
from fairhold.settings import Metric

if TYPE_CHECKING:
    from collections.abc import Sequence

    from fairhold.result import Audit
    from fairhold.trained import TrainedModel

about_file = click.option(
    "--about",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A TOML file with your text for the report: author, purpose, data, oversight.",
)


def _repeatable(flag: str, metavar: str, text: str) -> Any:
    return click.option(flag, multiple=True, metavar=metavar, help=f"{text} Repeatable.")


_FLAGS = (
    _repeatable("--sensitive", "SPEC", "Groups to compare: sex, race=White or age=30..60."),
    click.option(
        "--intersections/--no-intersections",
        default=None,
        help="Also compare the groups' combinations.",
    ),
    click.option("--label", metavar="COL", help="The column with the true outcome."),
    click.option("--no-label", is_flag=True, help="Read no label, and audit every row."),
    click.option("--positive", metavar="VALUE", help="The label's positive value, or a range."),
    click.option("--favourable", metavar="VALUE", help="The answer that people want."),
    click.option(
        "--metric",
        multiple=True,
        type=click.Choice(get_args(Metric)),
        help="The rates that must be close. Repeatable.",
    ),
    click.option("--max-gap", type=float, help="The target for the largest gap."),
    click.option(
        "--min-ratio",
        type=float,
        help="A floor on the lowest group's favourable rate over the highest's.",
    ),
    click.option("--min-group", type=int, help="A group with fewer rows is outside the verdict."),
    click.option("--tolerate", type=int, help="How many sites may lie. By default a fifth."),
    _repeatable("--trust", "SITE", "A site that is known to be honest."),
    click.option("--weight", metavar="COL", help="Each row's weight."),
    _repeatable("--missing", "[COL=]VALUE", "A code for a missing value."),
    click.option(
        "--out",
        multiple=True,
        type=click.Path(dir_okay=False, path_type=Path),
        help="Write a report (.html), a model card (.md) or the figures (.json). Repeatable.",
    ),
    about_file,
    click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON."),
)


def audit_options(callback: Callback) -> Callback:
    """Give a command an audit's flags, as `options` (those given), `out`, `about` and `as_json`."""

    @functools.wraps(callback)
    def with_options(no_label: bool, **values: Any) -> Any:
        given = {name: values.pop(name, None) for name in AUDIT_SETTINGS}
        options = {name: value for name, value in given.items() if value not in (None, ())}
        if no_label and "label" in options:
            raise InputError("Give either --label or --no-label.")
        return callback(options=options | ({"label": None} if no_label else {}), **values)

    return functools.reduce(lambda done, flag: flag(done), reversed(_FLAGS), with_options)


def local_tables(callback: Callback) -> Callback:
    """Give a command `TABLE...` as `tables`, and the flags that say how to read them."""
    for flag in (
        click.option(
            "--encoding",
            metavar="NAME",
            help="The tables' encoding, if it is not Unicode.",
        ),
        click.option(
            "--client-column", metavar="COL", help="The column that names each row's site."
        ),
        click.argument("tables", metavar="TABLE...", nargs=-1, required=True),
    ):
        callback = flag(callback)
    return callback


def show(audit: Audit, models: Sequence[TrainedModel], out: Sequence[Path], as_json: bool) -> None:
    """Print an audit, and say which files hold it."""
    from fairhold.cli.summary import show_audit
    from fairhold.report import files

    if as_json:
        click.echo(files.as_json(audit), nl=False)
    else:
        show_audit(audit, models[0].schema.columns if models else ())
    for path in out:
        say(f"Wrote {path}", stderr=True)
