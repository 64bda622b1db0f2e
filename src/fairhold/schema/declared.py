"""A schema that a person wrote, or that an earlier run saved."""

from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import msgspec

from fairhold.errors import InputError
from fairhold.objectives.strata import BINARY
from fairhold.schema.classes import check_classes, class_key
from fairhold.schema.definition import VERSION, Schema
from fairhold.schema.groups import Combination, check_strata, parse_spec
from fairhold.schema.labels import rest
from fairhold.settings import DataSettings
from fairhold.tables.limits import MAX_FEATURES
from fairhold.tables.spelling import column_key, fold

SCHEMA_FILE = "schema.json"
"""Where a run's folder keeps its schema."""


def read_schema(path: str | Path) -> Schema:
    """Read a TOML or JSON file, or the schema in a run's folder."""
    path = Path(path) / SCHEMA_FILE if Path(path).is_dir() else Path(path)
    decode = msgspec.toml.decode if path.suffix.lower() == ".toml" else msgspec.json.decode
    try:
        fields = decode(path.read_text("utf-8-sig"), type=dict[str, Any])
        if fields.get("version", VERSION) not in range(1, VERSION + 1):
            raise ValueError(
                f"It has version {fields['version']}, and fairhold reads up to {VERSION}"
            )
        if "groups" in fields:
            groups = msgspec.convert(fields.pop("groups"), dict[str, list[str]])
            fields |= {"sensitive": list(groups), "combinations": _combinations(groups)}
        if isinstance(classes := fields.get("classes"), list):
            fields["classes"] = [str(each) if type(each) is int else each for each in classes]
        if isinstance(positive := fields.get("positive"), str):
            fields.setdefault("classes", (rest(positive), positive))
        schema = msgspec.convert(fields, Schema)
        if len(schema.classes) > BINARY:
            schema = msgspec.structs.replace(schema, multiclass=True)
        _check(schema)
    except OSError as error:
        raise InputError(f"The schema {path} cannot be read: {error.strerror}.") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"The schema {path} is not valid. {str(error).rstrip('.')}.") from None
    return schema


def declared_schema(settings: DataSettings) -> Schema:
    """The schema that the settings name. It must not contradict them."""
    schema = read_schema(settings.schema or "")
    msgspec.structs.replace(
        settings, multiclass=settings.multiclass or schema.multiclass
    ).check_label()
    if settings.multiclass and schema.positive is not None:
        raise InputError(
            f"--multiclass differs from the schema {settings.schema}, which has a positive value."
        )
    for flag, given, declared, key in (
        ("label", [settings.label], [schema.label], column_key),
        ("positive", [settings.positive], [schema.positive or schema.classes[1]], fold),
        ("classes", settings.classes, schema.classes, class_key),
        ("sensitive", settings.sensitive, schema.sensitive, column_key),
    ):
        if any(given) and [key(each or "") for each in given] != list(map(key, declared)):
            raise InputError(
                f"--{flag} differs from the schema {settings.schema}, "
                f"which has {', '.join(declared) or 'none'}."
            )
    return msgspec.structs.replace(
        schema,
        multiclass=schema.multiclass or settings.multiclass,
        sensitive=settings.sensitive or schema.sensitive,
        intersections=schema.intersections or settings.intersections,
        missing=tuple(dict.fromkeys([*schema.missing, *settings.missing])),
        notes=(),
    )


def declared_classes(settings: DataSettings) -> tuple[str, ...]:
    """The classes that the settings fix, if any."""
    return declared_schema(settings).classes if settings.schema else settings.classes


def _combinations(groups: dict[str, list[str]]) -> list[Combination]:
    """Every combination of the groups. A value or range implies its two, and "" is missing."""
    choices: list[list[str | None]] = []
    for spec, names in groups.items():
        if (selection := parse_spec(spec)[1]) is not None:
            names = [selection, rest(selection), *(name for name in names if not name)]
        choices.append([name or None for name in names])
    check_strata(prod(map(len, choices)), list(groups))
    return list(product(*choices))


def _check(schema: Schema) -> None:
    if not schema.combinations:
        raise ValueError("It names no groups")
    if any(len(each) != len(schema.sensitive) for each in schema.combinations):
        raise ValueError("Each combination needs one group for each sensitive attribute")
    if len(schema.combination_index) < len(schema.combinations):
        raise ValueError("It names a group twice")
    if schema.multiclass:
        check_classes(schema.classes)
        if schema.positive is not None:
            raise ValueError("It has a positive value, though each value is a class")
    check_strata(len(schema.combinations), schema.sensitive, len(schema.classes))
    if not 0 < schema.width <= MAX_FEATURES:
        raise ValueError(f"It has {schema.width:,} features, not 1 to {MAX_FEATURES:,}")
    names = [schema.label, *schema.columns]
    if len(set(map(column_key, names))) < len(names):
        raise ValueError("It names a column twice")
    for each in schema.categories:
        if not 0 < len(each.slots) == len(each.values):
            raise ValueError(f"{each.name!r} needs a list of values, each named once")
        if len(each.shares) not in (0, len(each.values)):
            raise ValueError(f"{each.name!r} needs one share for each value, or none")
