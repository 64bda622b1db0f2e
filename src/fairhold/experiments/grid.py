"""From a grid of settings to its jobs. Any list is an axis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict

from fairhold.config import anchor, normalise
from fairhold.errors import InputError, unknown
from fairhold.experiments.job import BEHAVE, Job, Shares
from fairhold.experiments.setups import OUTLIER, SETUPS
from fairhold.settings import Settings, parse_settings

MAX_RUNS = 200_000
NO_ATTACK = "none"

_DEFAULTS = asdict(Settings())
_PLURALS = {"methods": "method", "attacks": "attack", "seeds": "seed"}
_ALWAYS_SHOWN = {"method": _DEFAULTS["method"], "attack": NO_ATTACK, "seed": _DEFAULTS["seed"]}


@dataclass(frozen=True)
class Cell:
    """A job, and its place on each axis. An option that it has no use for has no place."""

    labels: dict[str, Any]
    job: Job


def expand(grid: Mapping[str, Any], folder: Path) -> list[Cell]:
    """Every distinct combination, with seeds innermost. Paths start from `folder`."""
    values = normalise(grid)
    own_setups = _setups(values.pop("setups", {}))
    options = _table("options", values.pop("options", {}))
    axes = _axes(values, options)
    if unlisted := [name for name in own_setups if name not in axes["data"]]:
        raise InputError(
            f"The set-up {unlisted[0]!r} is not listed in 'data', so it would not run."
        )
    setups = SETUPS | own_setups
    if (runs := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise InputError(f"The grid has {runs:,} runs, and the limit is {MAX_RUNS:,}.")
    shown = [
        name for name, axis in axes.items() if len(axis) > 1 or name in ("data", *_ALWAYS_SHOWN)
    ]
    attacked = any(attack != NO_ATTACK for attack in axes["attack"])
    cells: dict[bytes, Cell] = {}
    used: set[str] = set()
    for combination in product(*axes.values()):
        point = dict(zip(axes, combination, strict=True))
        chosen = {name: value for name, value in point.items() if name not in options}
        if isinstance(data := point["data"], str) and data in setups:
            if clash := [name for name in shown if name != "data" and name in setups[data]]:
                raise InputError(f"{clash[0]!r} is an axis, so the set-up {data!r} cannot fix it.")
            chosen |= setups[data]
        stages = f"{chosen['method']}+{chosen['attack']}".split("+")
        own = {key: point[key] for key in options if key.rpartition(".")[0] in stages}
        used.update(own)
        job = _job(chosen | {"options": own}, folder, attacked)
        labels = {
            name: None if name in options and name not in own else _label(point[name])
            for name in shown
        }
        cells.setdefault(msgspec.msgpack.encode((labels, job)), Cell(labels, job))
    if stray := [key for key in options if key not in used]:
        names = {stage for name in axes["method"] + axes["attack"] for stage in name.split("+")}
        raise unknown("method or attack in the grid called", stray[0].rsplit(".", 1)[0], names)
    return list(cells.values())


def _axes(values: dict[str, Any], options: dict[str, Any]) -> dict[str, list[Any]]:
    if isinstance(count := values.get("seeds"), int):
        values["seeds"] = list(range(min(count, MAX_RUNS + 1)))
    for plural, name in _PLURALS.items():
        if plural in values:
            if name in values:
                raise InputError(f"The grid has both {name!r} and {plural!r}. Keep one.")
            values[name] = values.pop(plural)
    for name in values:
        if name not in (known := [*_DEFAULTS, *_PLURALS, "setups", "shares", "reference_rows"]):
            raise unknown("setting", name, known)
    if "data" not in values:
        raise InputError('The grid names no data. Add a line such as: data = ["adult"]')
    values = {"data": None} | _ALWAYS_SHOWN | values | options
    values["seed"] = values.pop("seed")
    return {name: _axis(name, value) for name, value in values.items()}


def _axis(name: str, value: Any) -> list[Any]:
    """A setting that is itself a list, such as `drop`, takes a list of lists to be an axis."""
    if not isinstance(value, list | tuple | range):
        return [value]
    if name != "data" and isinstance(_DEFAULTS.get(name), tuple):
        return list(value) if any(isinstance(each, list | tuple) for each in value) else [value]
    if not value:
        raise InputError(f"The grid's {name!r} is empty.")
    return [NO_ATTACK if name == "attack" and not each else each for each in value]


def _setups(own: Any) -> dict[str, dict[str, Any]]:
    setups = {name: normalise(_table(name, each)) for name, each in _table("setups", own).items()}
    for name, setup in setups.items():
        if "data" not in setup:
            raise InputError(f"The set-up {name!r} names no data.")
        if misplaced := [key for key in (*_ALWAYS_SHOWN, *_PLURALS, "options") if key in setup]:
            raise InputError(f"Move {misplaced[0]!r} out of [setups.{name}], to the grid's top.")
        if isinstance(setup["data"], str) and setup["data"] in SETUPS:
            setups[name] = setup | SETUPS[setup["data"]]
    return setups


def _table(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"The grid's {name!r} must be a table.")
    return value


def _job(values: dict[str, Any], folder: Path, attacked: bool) -> Job:
    values = normalise(values)
    outlier = _table(OUTLIER, values.pop(OUTLIER, {}))
    try:
        shares: Shares = msgspec.convert(values.pop("shares", "none"), Shares)
    except msgspec.ValidationError:
        raise InputError("The grid's 'shares' must be 'none', 'honest' or 'all'.") from None
    reference_rows = values.pop("reference_rows", 0)
    if type(reference_rows) is not int or reference_rows < 0:
        raise InputError("The grid's 'reference-rows' must be a whole number, 0 or more.")
    if values["attack"] == NO_ATTACK:
        # Beside attacked runs, the same clients are drawn and behave, so the same rows are scored.
        values["attack"] = BEHAVE if attacked else None
    settings = anchor(parse_settings(values), folder)
    if shares != "none" and settings.population:
        raise InputError("The grid gives both 'shares' and 'population'. Keep one.")
    if reference_rows and settings.reference:
        raise InputError("The grid gives both 'reference-rows' and 'reference'. Keep one.")
    selections = {
        column: tuple(map(str, each if isinstance(each, list | tuple) else [each]))
        for column, each in outlier.items()
    }
    return Job(settings, selections, shares, reference_rows=reference_rows)


def _label(value: Any) -> Any:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
