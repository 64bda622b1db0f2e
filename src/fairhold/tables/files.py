"""Read a table as people save it."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from pathlib import Path, PurePath

import polars as pl

from fairhold.errors import InputError, unknown
from fairhold.tables.cells import Columns
from fairhold.tables.delimited import read_delimited
from fairhold.tables.grid import table_in
from fairhold.tables.workbook import read_sheet

_DECOMPRESS = {".gz": gzip.decompress, ".bz2": bz2.decompress, ".xz": lzma.decompress}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_STATISTICAL = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".ssp": "read_xport",
}
_DAMAGED = (
    csv.Error,
    LookupError,
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


def read_table(path: str | Path, encoding: str = "utf-8") -> pl.DataFrame:
    """Read a file, compressed or not. The cells of a text file or a workbook stay text."""
    path = Path(path)
    if not path.exists() and path.parent.is_dir():
        siblings = (str(each) for each in sorted(path.parent.iterdir()) if each.is_file())
        raise unknown("file", str(path), siblings)
    try:
        suffix, content = _unpack(path)
        if suffix in (".parquet", ".pq"):
            frame = pl.read_parquet(content).drop("^__index_level_\\d+__$")
        elif suffix in _STATISTICAL:
            frame = _read_statistical(content, _STATISTICAL[suffix], encoding)
        elif suffix in _WORKBOOKS:
            frame = table_in(read_sheet(content))
            Columns(frame, path.name).refuse_doubtful_numbers(",")
        else:
            grid, separator = read_delimited(content, encoding)
            del content
            frame = table_in(grid)
            # Where commas part the cells, a point is a decimal point.
            if separator != ",":
                marks = ".," if separator == ";" else ","
                Columns(frame, path.name).refuse_doubtful_numbers(marks)
    except InputError:
        raise
    except (*_DAMAGED, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{path} cannot be read. {reason.rstrip('.')}.") from None
    return frame


def stem(path: PurePath) -> str:
    """A file's name without its format and its compression."""
    return PurePath(path.stem).stem if path.suffix.lower() in (*_DECOMPRESS, ".zip") else path.stem


def _unpack(path: Path) -> tuple[str, bytes]:
    """The suffix and the bytes of the table itself."""
    suffix = path.suffix.lower()
    if suffix in _DECOMPRESS:
        return PurePath(path.stem).suffix.lower(), _DECOMPRESS[suffix](path.read_bytes())
    if suffix != ".zip":
        return suffix, path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        files = [PurePath(each.filename) for each in archive.infolist() if not each.is_dir()]
        files = [file for file in files if not file.name.startswith(".")]
        if len(files) != 1:
            raise ValueError(f"It holds {len(files)} files, not one. Unpack the table first")
        try:
            return files[0].suffix.lower(), archive.read(files[0].as_posix())
        except RuntimeError as error:
            raise ValueError(f"Unpack it first: {error}") from None


def _read_statistical(content: bytes, reader: str, encoding: str) -> pl.DataFrame:
    """The codes of a Stata, SPSS or SAS file. What it marks as missing is null."""
    import pyreadstat

    named = None if encoding == "utf-8" else encoding
    try:
        read = getattr(pyreadstat, reader)
        return pl.DataFrame(read(io.BytesIO(content), encoding=named, output_format="polars")[0])
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(str(error)) from None
