"""Read a spreadsheet into a grid of cells."""

import logging
from typing import TYPE_CHECKING

import polars as pl

from fairhold.tables.grid import header_row

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet


def read_sheet(content: bytes) -> pl.DataFrame:
    """Every cell of a workbook's one table as text, titles and header included."""
    import fastexcel

    # It warns of every empty column.
    logging.getLogger("fastexcel").setLevel(logging.ERROR)
    try:
        book = fastexcel.read_excel(content)
        sheet = _table_sheet(book)
        grid = sheet.to_polars()
        start = header_row(grid) + 1
        if start == grid.height:
            return grid
        stored = book.load_sheet(sheet.name, header_row=None, skip_rows=start).to_polars()
    except fastexcel.FastExcelError as error:
        raise ValueError(str(error)) from None
    # As text, the reader cuts numbers to nine decimals, and 1.234 could pass for a thousand.
    for name, series in zip(grid.columns, stored, strict=True):
        if series.dtype == pl.Float64 and (series != series.round()).any():
            exact = series.cast(pl.String).str.replace(r"\.\d{3}$", "${0}0")
            below = exact.fill_null(grid[name].slice(start))
            grid = grid.with_columns(grid[name].head(start).append(below))
    return grid


def _table_sheet(book: "ExcelReader") -> "ExcelSheet":
    """The largest sheet. A cover or notes are passed over, but a second table may be meant."""
    sheets = [
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        for name in book.sheet_names
    ]
    sheets = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.width]
    if not sheets:
        raise ValueError("It is empty")
    *others, largest = sorted(sheets, key=lambda sheet: sheet.height * sheet.width)
    for other in others:
        if other.height > 1 and 2 * other.width > largest.width:
            raise ValueError(
                f"The sheets {largest.name!r} and {other.name!r} both hold tables. "
                "Save each as a file of its own"
            )
    return largest
