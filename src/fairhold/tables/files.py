"""Read a table as people save it."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from pathlib import Path, PurePath

import polars as pl

from fairhold.errors import InputError, unknown
from fairhold.tables.delimited import read_delimited
from fairhold.tables.grid import table_in
from fairhold.tables.numerals import with_numbers
from fairhold.tables.workbook import read_sheet

_DECOMPRESS = {".gz": gzip.decompress, ".bz2": bz2.decompress, ".xz": lzma.decompress}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DAMAGED = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_table(path: str | Path, encoding: str = "utf-8") -> pl.DataFrame:
    """Read delimited text, Parquet, a workbook or a SAS transport file, compressed or not."""
    path = Path(path)
    if not path.exists() and path.parent.is_dir():
        siblings = (str(each) for each in sorted(path.parent.iterdir()) if each.is_file())
        raise unknown("file", str(path), siblings)
    try:
        suffix, content = _unpack(path)
        if suffix in (".parquet", ".pq"):
            frame = pl.read_parquet(content).drop("^__index_level_\\d+__$")
        elif suffix in (".ssp", ".xpt"):
            frame = _read_sas(content, encoding)
        elif suffix in _WORKBOOKS:
            frame = with_numbers(table_in(read_sheet(content)), "\t")
        else:
            grid, separator = read_delimited(content, encoding)
            del content
            frame = with_numbers(table_in(grid), separator)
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


def _read_sas(content: bytes, encoding: str) -> pl.DataFrame:
    try:
        import pandas
    except ImportError:
        raise ValueError("A SAS transport file needs pandas: pip install pandas") from None
    table = pandas.read_sas(io.BytesIO(content), format="xport", encoding=encoding)
    frame = pl.DataFrame({name: values.to_numpy() for name, values in table.items()})
    # pandas reads the format's zero as 5e-79.
    floats = pl.col(pl.Float64)
    return frame.with_columns((floats * (floats.abs() > 1e-78)).fill_nan(None))
