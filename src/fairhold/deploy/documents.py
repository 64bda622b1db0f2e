"""The small TOML files that describe a federation, a site and its policy."""

import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec
import tomli_w
from msgspec import inspect

from fairhold.errors import InputError

VERSION = 2

Document = TypeVar("Document", bound=msgspec.Struct)


def write_document(path: Path, document: msgspec.Struct) -> None:
    """Write each field under its description. A field that is not set is a comment."""
    struct = inspect.type_info(type(document))
    assert isinstance(struct, inspect.StructType)
    paragraphs = [f"version = {VERSION}\n"]
    for field in struct.fields:
        notes = getattr(field.type, "extra_json_schema", None) or {}
        value = getattr(document, field.name)
        line = tomli_w.dumps({field.name: notes["examples"][0] if value is None else value})
        comment = notes.get("description", "").splitlines()
        if value is None:
            comment, line = [*comment, *line.splitlines()], ""
        paragraphs.append("".join(f"# {each}\n" for each in comment) + line)
    path.write_text("\n".join(paragraphs), encoding="utf-8")


def read_document(path: Path, kind: type[Document]) -> Document:
    """Read what `write_document` wrote, and a person may have edited."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if values.pop("version", VERSION) not in range(1, VERSION + 1):
            raise InputError(f"{path} is for another version of fairhold.")
        return msgspec.convert(values, kind)
    except FileNotFoundError:
        raise InputError(f"There is no {path.name} in {path.parent}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is not valid: {error}") from None
