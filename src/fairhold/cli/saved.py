"""What the commands that use a saved model have in common."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import click

from fairhold.cli.options import Callback
from fairhold.cli.terminal import compile_notice
from fairhold.errors import InputError
from fairhold.settings import Settings

out_file = click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.",
)


def saved_model(callback: Callback) -> Callback:
    """Give a command `DIR`, loaded as `model`."""

    @click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
    @click.option(
        "--model",
        metavar="PACKAGE:FUNCTION",
        help="The torch module that was trained, if one was. A model file holds no code.",
    )
    @click.option("--device", default="cpu", metavar="NAME", help="Where a torch module runs.")
    @functools.wraps(callback)
    def with_model(directory: Path, model: str | None, device: str, **values: Any) -> Any:
        from fairhold.plugins import find
        from fairhold.trained import load

        module = find("torch module", model, {}) if model else None
        with compile_notice():
            return callback(model=load(directory, module=module, device=device), **values)

    return with_model


def given_table(callback: Callback) -> Callback:
    """Give a command `TABLE`, read as `frame`, or as an array of images for `predict`."""

    @click.argument("table", type=click.Path(path_type=Path))
    @click.option(
        "--encoding",
        default="utf-8",
        metavar="NAME",
        help="The table's encoding, if it is not Unicode.",
    )
    @functools.wraps(callback)
    def with_frame(table: Path, encoding: str, **values: Any) -> Any:
        from fairhold.data.datasets import read_data
        from fairhold.data.images import read_images

        if values["model"].schema.image:
            return callback(frame=read_images(table), **values)
        settings = Settings(label=values["model"].schema.label, encoding=encoding)
        return callback(frame=read_data(str(table), settings)[1], **values)

    return with_frame


def protect_inputs(out: Path) -> None:
    """Refuse an `--out` that is the command's table or one of the run's files."""
    from fairhold.outputs import RUN_FILES

    given = click.get_current_context().params
    model = given["directory"]
    inputs = [model, *((model if model.is_dir() else model.parent) / name for name in RUN_FILES)]
    for path in filter(None, [*inputs, given.get("table")]):
        if out.exists() and path.exists() and out.samefile(path):
            raise InputError(f"--out would replace {path}. Choose another file.")
