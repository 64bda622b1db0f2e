"""What a column of a table holds."""

import re
from typing import Literal

import numpy as np
import polars as pl

from fairhold.settings import DataSettings
from fairhold.tables.cells import Cells
from fairhold.tables.dates import looks_like_date
from fairhold.tables.spelling import MISSING, as_number, fold

Kind = Literal["number", "date", "category"]
Unusable = Literal["empty", "an identifier or free text"]

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|mrn|ssn|identifier)$|^id[\W_]|^unnamed: \d+$)|[a-z]I[dD]$"
)
_POSITION_NAME = re.compile(r"(x|pixel|column)?[ _]?\d+([_x]\d+)*", re.IGNORECASE)
_SAMPLE = 200
_FEW_VALUES = 20
_ADVICE = ", or name the column in --categorical or --drop"


def keeps_raw_numbers(settings: DataSettings, column: str) -> bool:
    """Whether the column is part of an array, which a user's own module may read as an image."""
    built_in = settings.model in ("additive", "logistic", "mlp")
    return not built_in and bool(_POSITION_NAME.fullmatch(column))


def named_as_identifier(name: str) -> bool:
    """Whether a column's name alone marks it as no feature."""
    return bool(_IDENTIFIER_NAME.search(name))


def infer_kind(cells: Cells, *, raw_numbers: bool) -> Kind | Unusable:
    """Decide from one table's values. Numbers mixed with other text are refused as ambiguous."""
    series = cells.series
    if raw_numbers and cells.numeric:
        return "number"
    if series.null_count() == len(series):
        return "empty"
    if named_as_identifier(cells.name):
        return "an identifier or free text"
    if not cells.numeric and cells.dates is not None:
        return "date"
    if cells.numerals and (cells.numerals.lists_choices or _padding_matters(cells)):
        return "category"
    if cells.numeric:
        return "an identifier or free text" if _is_serial(cells) else "number"
    return _kind_of_text(cells)


def _padding_matters(cells: Cells) -> bool:
    """Whether the column holds both 042 and 0042, which only codes do."""
    whole = cells.numerals.plain if cells.numerals else None
    if whole is None or not whole.dtype.is_integer():
        return False
    texts = cells.series.cast(pl.String).filter(whole.is_not_null())
    return texts.str.contains(r"^0\d").any() and texts.n_unique() > whole.drop_nulls().n_unique()


def _is_serial(cells: Cells) -> bool:
    """Whether the column numbers its rows: whole, never repeated, and with few gaps."""
    series = cells.quantities
    if not series.dtype.is_integer() or len(series) < _FEW_VALUES or series.has_nulls():
        return False
    head = series.head(_SAMPLE).to_list()
    if len(set(head)) < len(head):
        return False
    return bool(np.ptp(cells.numbers()) < 2 * len(series)) and series.n_unique() == len(series)


def _kind_of_text(cells: Cells) -> Kind | Unusable:
    if not (cells.numerals and cells.numerals.likely) and _is_prose(cells):
        return "an identifier or free text"
    distinct = cells.distinct
    rows = distinct.counts[np.array(distinct.keys, object) != ""].sum()
    if not rows:
        return "empty"
    numbers = ~np.isnan(cells.parsed)
    if numbers.any() and not cells.strays().any():
        return "number"
    # A few numbers beside words, as in 0, 1, 2, 3+, are a scale.
    if 2 * distinct.counts[numbers].sum() > rows and numbers.sum() > _FEW_VALUES // 2:
        cells.refuse_strays(advice=_ADVICE)
    dates = np.array([looks_like_date(text) for text in distinct.texts])
    if 2 * distinct.counts[dates].sum() > rows:
        cells.refuse_strays(date=True, advice=_ADVICE)
        cells.refuse_unknown_century()
        return "date"
    many = len(set(distinct.keys)) > max(_FEW_VALUES, rows // 2)
    return "an identifier or free text" if many else "category"


def _is_prose(cells: Cells) -> bool:
    """Recognise a large column of unique text without tidying every value."""
    series = cells.series
    if len(series) < 50 * _SAMPLE or series.dtype.is_nested():
        return False
    keys = {fold(str(value)) for value in series.gather_every(len(series) // _SAMPLE)} - MISSING
    words = sum(as_number(key) is None and not looks_like_date(key) for key in keys)
    return words > 0.9 * _SAMPLE and series.n_unique() > 0.9 * len(series)
