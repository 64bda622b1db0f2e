"""A table's columns, read as categories, numbers or dates. Text is tidied once for each value."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fairhold.arrays import Array, Bools, Floats, Ints
from fairhold.errors import InputError, unknown
from fairhold.tables.dates import AmbiguousDateError, looks_like_date, parse_days
from fairhold.tables.spelling import MISSING, NO_NUMBER, as_number, column_key, fold, tidy

_FEW_ROWS = 200
"""Up to here a dict finds the distinct values sooner than a call into Polars."""


@dataclass(frozen=True)
class Distinct:
    """A column as its distinct spellings. Several of them may share a key."""

    codes: Ints
    """Each row's index in the other fields."""
    texts: list[str]

    @cached_property
    def keys(self) -> list[str]:
        """Each spelling's folded form, which is empty for a missing value."""
        return ["" if key in MISSING else key for key in map(fold, self.texts)]

    @cached_property
    def counts(self) -> Ints:
        """The rows with each spelling."""
        return np.bincount(self.codes, minlength=len(self.texts))

    @cached_property
    def values(self) -> dict[str, str]:
        """By key, the commonest spelling of each value that is not missing, commonest first."""
        values: dict[str, str] = {}
        for index in np.lexsort((np.array(self.texts, object), -self.counts)).tolist():
            if self.keys[index]:
                values.setdefault(self.keys[index], self.texts[index])
        return values

    def per_row(self, per_spelling: Array) -> Array:
        """Give each row the entry of its spelling."""
        return per_spelling.take(self.codes)


class Cells:
    """One column of a table."""

    def __init__(self, series: pl.Series, origin: str) -> None:
        self.name, self.origin, self.series = series.name, origin, series
        dtype = series.dtype
        self.numeric = dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration)

    def error(self, problem: str) -> InputError:
        """The error for a problem with this column, which continues "the column ..."."""
        return InputError(f"In {self.origin}, the column {self.name!r} {problem}")

    @cached_property
    def distinct(self) -> Distinct:
        """The column as categories."""
        series = self.series
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
            raise self.error(
                f"holds {series.dtype}, not text or numbers. Leave it out with --drop."
            )
        codes, values = _factorise(series)
        texts = ["" if value is None else tidy(str(value)) for value in values]
        return Distinct(codes.astype(np.min_scalar_type(len(texts))), texts)

    def numbers(self) -> Floats:
        """The column as quantities: NaN where it is missing, infinite or not a number."""
        if not self.numeric:
            return self.distinct.per_row(self.parsed)
        series = self.series
        if series.dtype == pl.Duration:
            series = series.dt.total_seconds()
        if series.dtype.is_integer():
            return series.to_numpy().astype(float)
        numbers: Floats = series.cast(pl.Float64).to_numpy()
        usable = np.abs(numbers) < 1e100
        return numbers if usable.all() else np.where(usable, numbers, np.nan)

    def days(self) -> Floats:
        """The column as days since 1970: NaN where it is missing or not a date."""
        if self.dates is not None:
            return self.dates.cast(pl.Float64).to_numpy()
        return self.distinct.per_row(self._parsed_days)

    @cached_property
    def dates(self) -> pl.Series | None:
        """The column, if it is stored as dates or written as 2024-12-31 throughout."""
        series = self.series
        if series.dtype in (pl.Date, pl.Datetime):
            return series.dt.date()
        # Timestamps are mostly distinct, so tidying each in turn would be slow.
        if series.dtype == pl.String and looks_like_date(series.drop_nulls().head(1).str.join()[0]):
            day = series.str.extract(r"^(\d{4}-\d\d-\d\d)(?:$|[T ])")
            dates = day.str.to_date("%Y-%m-%d", strict=False)
            return dates if dates.null_count() == series.null_count() else None
        return None

    @cached_property
    def parsed(self) -> Floats:
        """Each spelling's number, or NaN."""
        truth = {"true": 1.0, "false": 0.0}
        return np.array([truth.get(key, as_number(key)) for key in self.distinct.keys], float)

    @cached_property
    def _parsed_days(self) -> Floats:
        try:
            return parse_days(self.distinct.texts)
        except AmbiguousDateError as example:
            raise self.error(
                f"holds dates such as {str(example)!r}, where either the day or the month may "
                "come first. Write them as 2024-12-31."
            ) from None

    def strays(self, *, date: bool = False) -> Bools:
        """For each spelling, whether it is neither missing nor a number (or a date)."""
        if self.dates is not None if date else self.numeric:
            return np.zeros(0, bool)
        present = np.array([key not in NO_NUMBER for key in self.distinct.keys], bool)
        return np.where(present, np.isnan(self._parsed_days if date else self.parsed), False)

    def refuse_strays(self, *, date: bool = False, advice: str = "") -> None:
        """Stop at the first cell that should be a number (or a date), and is something else."""
        if (strays := self.strays(date=date)).any():
            row = self.distinct.per_row(strays).argmax()
            text = self.distinct.texts[self.distinct.codes[row]]
            raise self.error(
                f"should hold {'dates' if date else 'numbers'}, but row {row + 1} has "
                f"{text[:60]!r}. Correct it or leave the cell empty{advice}."
            )


class Columns:
    """A table whose columns are found by any spelling of their names."""

    def __init__(self, frame: pl.DataFrame, origin: str = "the table") -> None:
        self.frame, self.origin = frame, origin
        self._cells = {series.name: Cells(series, origin) for series in frame.get_columns()}

    def __iter__(self) -> Iterator[Cells]:
        return iter(self._cells.values())

    def __getitem__(self, name: str) -> Cells:
        self.require([name])
        return self._cells.get(name) or self._by_key[column_key(name)]

    def require(self, names: Iterable[str]) -> None:
        """Refuse a table that lacks any of these columns."""
        if lacking := [name for name in names if self.get(name) is None]:
            raise unknown(f"column in {self.origin} named", lacking[0], self._cells)

    def get(self, name: str) -> Cells | None:
        """The column of that name, if there is one."""
        return self._cells.get(name) or self._by_key.get(column_key(name))

    @cached_property
    def _by_key(self) -> dict[str, Cells]:
        return {column_key(name): cells for name, cells in self._cells.items()}


def _factorise(series: pl.Series) -> tuple[Ints, list[object]]:
    """Each row's index among the distinct values, and those values."""
    if series.dtype == pl.Float32 or series.dtype.is_temporal():
        series = series.cast(pl.String)
    if len(series) <= _FEW_ROWS:
        index: dict[object, int] = {}
        return np.array([index.setdefault(v, len(index)) for v in series.to_list()], int), [*index]
    values = series.unique().drop_nulls().sort()
    if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
        places = pl.Series(np.arange(len(values), dtype=np.uint32))
        codes = series.replace_strict(values, places, default=None, return_dtype=pl.UInt32)
    else:
        codes = series.cast(pl.String).cast(pl.Enum(values.cast(pl.String))).to_physical()
    if not series.has_nulls():
        return codes.to_numpy(), values.to_list()
    return codes.cast(pl.UInt32).fill_null(len(values)).to_numpy(), [*values.to_list(), None]
