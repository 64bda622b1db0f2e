"""Settings as TOML files spell them. A file's paths start from its own folder."""

import tomllib
from collections.abc import Iterator, Mapping
from os.path import expanduser
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fairhold.data.datasets import DATASETS
from fairhold.errors import InputError
from fairhold.settings import Settings


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file's contents."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"There is no file {path}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def normalise(table: Mapping[str, Any]) -> dict[str, Any]:
    """Undo what TOML makes of `max-gap`, `positive = 1` and `ndc.threshold = 2`."""
    values = {key.replace("-", "_"): value for key, value in table.items()}
    if twice := [key for key in table if "-" in key and key.replace("-", "_") in table]:
        raise InputError(f"The setting {twice[0]!r} is given twice, in two spellings.")
    if isinstance(values.get("options"), dict):
        values["options"] = dict(_flatten(values["options"]))
    for key in values.keys() & {"positive", "classes", "favourable", "missing", "trust"}:
        values[key] = _as_text(values[key])
    return values


def anchor(settings: Settings, folder: Path) -> Settings:
    """Start each relative path from `folder`, those of a user's `file.py:name` included."""

    def file(name: str) -> str:
        return str(folder / expanduser(name))  # noqa: PTH111 (Path's raises for an unknown user)

    def code(names: str) -> str:
        return "+".join(file(each) if ".py:" in each else each for each in names.split("+"))

    return replace(
        settings,
        data=tuple(name if name in DATASETS else file(name) for name in settings.data),
        schema=settings.schema and file(settings.schema),
        population=settings.population and file(settings.population),
        reference=settings.reference and file(settings.reference),
        method=code(settings.method),
        model=code(settings.model),
        attack=settings.attack and code(settings.attack),
        options={code(key): value for key, value in settings.options.items()},
    )


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_text, value))
    return str(value) if isinstance(value, bool | int | float) else value


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
