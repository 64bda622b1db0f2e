"""Finding a method, attack or model by name: in a built-in table, or in the user's own code."""

import dataclasses
import pkgutil
import runpy
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from fairhold.errors import InputError, unknown

Configurable = TypeVar("Configurable")


def find(kind: str, name: str, table: Mapping[str, Any]) -> Any:
    """The table's entry for `name`, or the object at `package:name` or `file.py:name`."""
    if name in table:
        return table[name]
    place, colon, attribute = name.rpartition(":")
    if not colon:
        raise unknown(kind, name, table)
    try:
        if not place.endswith(".py"):
            return pkgutil.resolve_name(name)
        defined = runpy.run_path(place)
    except (ImportError, OSError, SyntaxError, AttributeError, ValueError) as error:
        raise InputError(f"The {kind} {name!r} could not be loaded: {error}") from error
    if attribute not in defined:
        public = (each for each in defined if not each.startswith("_"))
        raise unknown(f"{kind} in {place} named", attribute, public)
    return defined[attribute]


def configure(name: str, kind: type[Configurable], options: Mapping[str, Any]) -> Configurable:
    """Build the dataclass `kind` from a user's options, checking their names and types."""
    if not dataclasses.is_dataclass(kind):
        if options:
            raise InputError(f"{name} is not a dataclass, so it takes no options.")
        return kind()
    known = [field.name for field in dataclasses.fields(kind) if field.init]
    for key in options:
        if key not in known:
            raise unknown(f"option of {name}", key, known)
    try:
        return msgspec.convert(options, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"An option of {name} is not valid: {error}") from None
