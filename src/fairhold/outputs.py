"""A run's folder, and the tables that people open in spreadsheets."""

from __future__ import annotations

import errno
import hashlib
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import msgspec
import polars as pl

from fairhold.errors import InputError
from fairhold.result import Result
from fairhold.schema.declared import SCHEMA_FILE
from fairhold.storage import write_atomically
from fairhold.trained import MODEL_FILE

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator, Mapping

    from fairhold.coordinator.training import Run

REPORT_FILE = "report.html"
RESULT_FILE = "result.json"
CHECKPOINT_FILE = "checkpoint"
LOCK_FILE = ".lock"
RUN_FILES = (MODEL_FILE, SCHEMA_FILE, REPORT_FILE, RESULT_FILE)
RESULT_VERSION = 2


def prepare_folder(directory: Path, overwrite: bool, files: Iterable[str] = RUN_FILES) -> None:
    """Check, before any work is done, that `files` can be written and will replace nothing."""
    found = [name for name in files if (directory / name).exists()]
    if found and not overwrite:
        raise InputError(
            f"{directory} already holds {', '.join(found)}. "
            "Choose another --out, or pass --overwrite to replace them."
        )
    try:
        directory.mkdir(parents=True, exist_ok=True)
        TemporaryDirectory(dir=directory).cleanup()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(f"{directory} cannot be the output folder: {error.strerror}.") from None


@contextmanager
def claim_folder(
    directory: Path, overwrite: bool, files: Collection[str] = RUN_FILES
) -> Iterator[None]:
    """Prepare the folder, and keep any other run out of it until this one ends, however it ends."""
    from filelock import FileLock, Timeout

    prepare_folder(directory, overwrite, files)
    try:
        lock = FileLock(directory / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {directory}. Choose another --out.") from None
    with lock:
        try:
            prepare_folder(directory, overwrite, files)  # Another run may have ended meanwhile.
            yield
        finally:
            # filelock tries again if the file that it locked has gone. Windows removes its own.
            with suppress(OSError):
                (directory / LOCK_FILE).unlink()


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write files that belong together. None is replaced until all are safely on the disk.

    Wherever the process stops, an old file is never left beside a new one.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=directory, prefix=".writing-") as staging:
        for name, contents in files.items():
            write_atomically(Path(staging, name), contents)
        for name in reversed(list(files)[1:]):
            (directory / name).unlink(missing_ok=True)
        for name in files:
            Path(staging, name).replace(directory / name)


def write_run(run: Run, directory: Path) -> None:
    """Write the model, its schema, the report and, last, `result.json`."""
    from fairhold.report import render_report

    files = {
        MODEL_FILE: run.model.to_bytes(),
        SCHEMA_FILE: msgspec.json.format(msgspec.json.encode(run.model.schema)),
        REPORT_FILE: render_report(run.result, run.model).encode(),
        RESULT_FILE: _encode_result(run),
    }
    write_files(directory, files)


def _encode_result(run: Run) -> bytes:
    fields = {"version": RESULT_VERSION, **msgspec.json.decode(msgspec.json.encode(run.result))}
    fields["model_sha256"] = run.model.sha256
    document = fields | {"checksum": _checksum(fields)}
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def load_result(path: str | Path) -> Result:
    """Read a `result.json`, or the one in a run's folder, which must describe the model there."""
    file = Path(path) / RESULT_FILE if Path(path).is_dir() else Path(path)
    model = Path(path) / MODEL_FILE
    if not file.is_file():
        raise InputError(f"There is no result at {file}.")
    try:
        fields = msgspec.json.decode(file.read_bytes(), type=dict[str, Any])
        if msgspec.convert(fields.get("version"), int) > RESULT_VERSION:
            raise InputError(f"{file} was written by a later fairhold. Upgrade to read it.")
        if fields.pop("checksum", None) != _checksum(fields):
            raise InputError(f"{file} was changed or damaged after it was saved.")
        found = hashlib.sha256(model.read_bytes()).hexdigest() if model.is_file() else None
        if found not in (None, fields.get("model_sha256")):
            raise InputError(f"{file} describes another model than {model}.")
        return msgspec.convert(fields, Result)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{file} is damaged, or is not a fairhold result: {error}") from None


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()


def encode_table(table: pl.DataFrame) -> bytes:
    """CSV in which no cell or heading is a formula to a spreadsheet."""
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    safe = table.with_columns(_as_text(text).name.keep())
    safe.columns = pl.select(_as_text(pl.lit(pl.Series(table.columns)))).to_series().to_list()
    return safe.write_csv().encode()


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write a table as CSV that is safe to open in a spreadsheet."""
    write_atomically(path, encode_table(table))


def _as_text(cell: pl.Expr) -> pl.Expr:
    """Put an apostrophe before a formula. Numbers such as -1, and a lone sign, are not formulas."""
    number = cell.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    formula = cell.str.contains(r"^\s*[=+\-@]\s*\S") & ~number
    return pl.when(formula).then(cell.str.replace("^", "'")).otherwise(cell)
