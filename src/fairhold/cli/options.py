"""Flags made from `Settings`, so that the command line and TOML files cannot drift apart."""

import functools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click
from msgspec import inspect

from fairhold.errors import InputError
from fairhold.settings import Option, Settings, parse_settings
from fairhold.tables.spelling import as_number

Callback = Callable[..., Any]

_PLACEHOLDERS = {
    "COL": ("label", "drop", "categorical", "client_column", "person", "weight"),
    "VALUE": ("positive", "classes", "favourable", "missing"),
    "SPEC": ("sensitive",),
    "FILE": ("schema", "population", "reference"),
    "CLIENT": ("trust",),
}

out_folder = click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to write to.",
)
overwrite_flag = click.option(
    "--overwrite", is_flag=True, help="Replace the outputs of an earlier run."
)


def settings_options(callback: Callback, *, omit: Collection[str] = ()) -> Callback:
    """Give a command `DATA...`, `--config` and a flag for each setting, as one `settings`.

    To leave settings out, decorate with `functools.partial(settings_options, omit=(...))`.
    """
    fields = [field for field in _fields() if field.name not in omit]

    @functools.wraps(callback)
    def with_settings(*, config: Path | None, **values: Any) -> Any:
        given = {field.name: values.pop(field.name) for field in fields}
        flags = {name: value for name, value in given.items() if value not in (None, ())}
        return callback(settings=_combine(config, flags), **values)

    decorated: Callback = with_settings
    for field in reversed(fields):
        decorated = _parameter(field)(decorated)
    return click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A TOML file of settings, named as the flags are. Flags win over it.",
    )(decorated)


def _fields() -> tuple[inspect.Field, ...]:
    struct = inspect.type_info(Settings)
    assert isinstance(struct, inspect.StructType)
    return struct.fields


def _parameter(field: inspect.Field) -> Callable[[Callback], Callback]:
    """The flag of one setting. It has no default of its own, so a TOML file can fill it."""
    assert isinstance(field.type, inspect.Metadata)
    flag = "--" + field.name.replace("_", "-")
    text = (field.type.extra_json_schema or {})["description"]
    kind = field.type.type
    if isinstance(kind, inspect.UnionType):
        kind = kind.types[0]
    if field.name == "data":
        return click.argument("data", nargs=-1)
    if field.name == "options":
        return click.option(
            "--option",
            "options",
            multiple=True,
            metavar="NAME.KEY=VALUE",
            help=f"{text} Repeatable.",
        )
    if isinstance(kind, inspect.BoolType):
        return click.option(f"{flag}/--no-{flag[2:]}", default=None, help=text)
    multiple = isinstance(kind, inspect.VarTupleType) or field.name == "metric"
    if multiple:
        text += " Repeatable."
    if field.default not in (None, ()):
        text += f"  [default: {field.default}]"
    if isinstance(kind, inspect.LiteralType):
        choice = click.Choice(list(map(str, kind.values)))
        return click.option(flag, type=choice, multiple=multiple, help=text)
    named = [word for word, names in _PLACEHOLDERS.items() if field.name in names]
    number = {inspect.IntType: click.INT, inspect.FloatType: click.FLOAT}.get(type(kind))
    metavar = None if number else [*named, "NAME"][0]
    return click.option(flag, type=number, multiple=multiple, metavar=metavar, help=text)


def _combine(config: Path | None, flags: dict[str, Any]) -> Settings:
    values = _read_config(config) if config else {}
    options = values.get("options", {}) | dict(map(_parse_option, flags.get("options", ())))
    values |= flags | {"options": options}
    if values.keys() & {"clients", "alpha"}:
        # These ask for a Dirichlet split, even of a data set that has clients of its own.
        values.setdefault("client_column", "")
    return parse_settings(values)


def _parse_option(text: str) -> tuple[str, Option]:
    key, equals, value = text.partition("=")
    if not equals or "." not in key:
        raise InputError(
            f"Write --option as NAME.KEY=VALUE, such as ndc.threshold=2, not {text!r}."
        )
    if (number := as_number(value.strip())) is None:
        return key.strip(), value.strip()
    return key.strip(), int(number) if number.is_integer() and abs(number) < 2**53 else number


def _read_config(path: Path) -> dict[str, Any]:
    """The settings that a file gives, and no defaults."""
    from fairhold.config import anchor, normalise, read_toml

    values = normalise(read_toml(path))
    # A flag may yet name the attack, so the attackers are checked later.
    given = {key: value for key, value in values.items() if key != "attackers"}
    settings = anchor(parse_settings(given), path.parent)
    return values | {key: getattr(settings, key) for key in given}
