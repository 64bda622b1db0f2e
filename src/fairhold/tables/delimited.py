"""Split delimited text into a grid of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import polars as pl

from fairhold.tables.limits import MAX_FILE_COLUMNS

_SEPARATORS = "\t;|,"
"""A tie goes to the earlier one: commas also turn up inside numbers and names."""
_BLANK_LINES = re.compile(r"\n(?: *\n)+")
_SAMPLE = 1_000_000
_SAMPLE_ROWS = 200


def read_delimited(content: bytes, encoding: str) -> tuple[pl.DataFrame, str]:
    """Every cell as text, titles and header included, and the separator between them."""
    text = _decode(content, encoding)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    widths = {separator: _widths(text[:_SAMPLE], separator) for separator in _SEPARATORS}
    separator = max(widths, key=lambda each: _regularity(widths[each]))
    width = max(widths[separator], default=1)
    if width > MAX_FILE_COLUMNS:
        raise ValueError(f"It has {width:,} columns, and the limit is {MAX_FILE_COLUMNS:,}")
    if width > 1:
        # Polars would read a blank line as a row of empty cells. In a lone column it is one.
        text = _BLANK_LINES.sub("\n", text)
    # Polars is fast, but takes only strict CSV: no 5'10", and no space beside a quoted cell.
    if f'{separator} "' not in text:
        with suppress(pl.exceptions.PolarsError):
            grid = pl.read_csv(
                text.encode(),
                has_header=False,
                separator=separator,
                schema=_columns(width),
                missing_columns="insert",
            )
            return grid, separator
    return _read_leniently(text, separator), separator


def _decode(content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff").replace("\0", "")
    except LookupError:
        raise ValueError(f"There is no text encoding {encoding!r}") from None
    except UnicodeError:
        raise ValueError(
            f"It is not {encoding} text. Name its encoding with --encoding: usually cp1252 for a "
            "CSV file from Windows, and utf-16 for Excel's Unicode text"
        ) from None


def _columns(width: int) -> dict[str, type[pl.String]]:
    return {f"column {index + 1}": pl.String for index in range(width)}


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return filter(None, csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))


def _widths(text: str, separator: str) -> list[int]:
    try:
        return [len(row) for row in islice(_rows(text, separator), _SAMPLE_ROWS)]
    except csv.Error:
        return []


def _regularity(widths: list[int]) -> int:
    """How many rows split into the same number of cells."""
    return max(Counter(width for width in widths if width > 1).values(), default=0)


def _read_leniently(text: str, separator: str) -> pl.DataFrame:
    try:
        rows = list(_rows(text, separator))
    except csv.Error:
        raise ValueError("A quote is opened and never closed") from None
    width = max(map(len, rows), default=1)
    for row in rows:
        # A cell that swallowed the next row shows an open quote, not a line break in a text.
        for first, *lines in (cell.split("\n") for cell in row if "\n" in cell):
            if len(row) < width or any(line.count(separator) >= width - 1 for line in lines):
                raise ValueError(f"The quote before {first[:60]!r} is never closed")
    cells = [[cell or None for cell in row] + [None] * (width - len(row)) for row in rows]
    return pl.DataFrame(cells, _columns(width), orient="row")
