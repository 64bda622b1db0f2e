"""A run's settings, in the forms that repeat it."""

import shlex
from collections.abc import Collection

import msgspec

from fairhold.result import TARGET_SETTINGS
from fairhold.settings import Settings


def command_line(settings: Settings) -> str | None:
    """The command that repeats a run, unless its rows came from memory and not from files."""
    if not settings.data:
        return None
    defaults = msgspec.structs.asdict(Settings())
    words = [f"./{name}" if name.startswith("-") else name for name in settings.data]
    for name, value in msgspec.structs.asdict(settings).items():
        flag = "--" + name.replace("_", "-")
        if name == "data" or value == defaults[name]:
            continue
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{flag[2:]}")
        else:
            for each in _values(value):
                words += ["--option" if name == "options" else flag, each]
    return shlex.join(["fairhold", "train", *words, "--out", "again"])


def settings_table(settings: Settings, among: Collection[str] | None = None) -> dict[str, str]:
    """Every setting that has a value, or only those `among` some, by its flag's name."""
    unused = [] if settings.sensitive else [*TARGET_SETTINGS, "intersections"]
    if settings.client_column or len(settings.data) > 1:
        unused += ["clients", "alpha"]
    return {
        name.replace("_", "-"): ", ".join(values)
        for name, value in msgspec.structs.asdict(settings).items()
        if name not in unused and (among is None or name in among) and any(values := _values(value))
    }


def _values(value: object) -> list[str]:
    if isinstance(value, dict):
        return [f"{key}={_values(each)[0]}" for key, each in value.items()]
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, bool):
        return [str(value).lower()]
    return [] if value is None else [str(value)]
