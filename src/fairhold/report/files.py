"""The files that a report is written to, and the user's own text that it quotes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from fairhold.config import read_toml
from fairhold.errors import InputError
from fairhold.report import render_card, render_report
from fairhold.result import AUDIT_SETTINGS, About, Assessment, Audit
from fairhold.storage import write_atomically

if TYPE_CHECKING:
    from fairhold.trained import TrainedModel

Paths = str | Path | Sequence[str | Path]
ENDINGS = (".html", ".md", ".json")


def read_about(about: About | str | Path | None) -> About | None:
    """The user's text, from a TOML file with any of author, purpose, data and oversight."""
    if about is None or isinstance(about, About):
        return about
    try:
        return msgspec.convert(read_toml(Path(about)), About)
    except msgspec.ValidationError as error:
        keys = ", ".join(About.__struct_fields__)
        raise InputError(f"{about} may only give text for {keys}. {error}.") from None


def check_outputs(out: Paths, inputs: Iterable[Path], endings: Sequence[str] = ENDINGS) -> None:
    """Refuse a name that says no format, or that is one of the `inputs`."""
    kept = [path.resolve() for path in inputs]
    for path in _paths(out):
        if path.suffix.lower() not in endings:
            raise InputError(f"The name of {path} must end in one of {', '.join(endings)}.")
        if path.resolve() in kept:
            raise InputError(f"--out would replace {path}. Choose another file.")


def as_json(audit: Audit) -> bytes:
    """An audit's fields, with those of its `evaluation` at the top."""
    fields: dict[str, Any] = msgspec.to_builtins(audit)
    fields["settings"] = {name: fields["settings"][name] for name in AUDIT_SETTINGS}
    evaluation = fields.pop("evaluation")
    return msgspec.json.format(msgspec.json.encode(fields | evaluation)) + b"\n"


def write_documents(
    result: Assessment, model: TrainedModel | None, out: Paths, preface: str = ""
) -> None:
    """Write a report, a model card or an audit's figures to each file, by its ending."""
    for path in _paths(out):
        if path.suffix.lower() == ".json" and isinstance(result, Audit):
            write_atomically(path, as_json(result))
        elif path.suffix.lower() == ".md":
            write_atomically(path, render_card(result, model).encode())
        else:
            write_atomically(path, render_report(result, model, preface).encode())


def _paths(out: Paths) -> list[Path]:
    return [Path(out)] if isinstance(out, str | Path) else list(map(Path, out))
