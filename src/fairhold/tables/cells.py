"""A table's columns, read as categories, numbers or dates. Text is tidied once for each value."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl

from fairhold.arrays import Array, Bools, Floats, Ints
from fairhold.errors import InputError, unknown
from fairhold.tables.codes import unpadded
from fairhold.tables.dates import AmbiguousDateError, lacks_century, looks_like_date, parse_days
from fairhold.tables.missing import declared_for, number_ranges, parse_missing
from fairhold.tables.numerals import Numerals, all_missing
from fairhold.tables.spelling import MISSING, NO_NUMBER, REPEAT, column_key, fold, tidy

_FEW_ROWS = 200
"""Up to here a dict finds the distinct values sooner than a call into Polars."""
_DOUBT = (
    "holds {!r}, whose mark may part thousands or decimals. Save the table without thousands "
    "separators, or with commas between its cells."
)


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
    """One column of a table, as it was written. Its role decides how it is read."""

    def __init__(
        self, series: pl.Series, origin: str, marks: Callable[[], Set[str]] = frozenset
    ) -> None:
        """`marks` gives the decimal marks that the rest of the table shows."""
        self.name, self.origin, self.series, self._marks = series.name, origin, series, marks
        is_text = series.dtype in (pl.String, pl.Categorical, pl.Enum)
        self.numerals = Numerals(series.cast(pl.String)) if is_text else None

    @cached_property
    def numeric(self) -> bool:
        """Whether it holds numbers, and nothing else but missing values."""
        if self.numerals is None:
            return self.series.dtype.is_numeric() or self.series.dtype in (pl.Boolean, pl.Duration)
        if self.numerals.plain is not None:
            return True
        return self.numerals.likely and all_missing(self.series.filter(self.quantities.is_null()))

    @cached_property
    def quantities(self) -> pl.Series:
        """The column as a series of numbers, in which any other cell is null."""
        series, numerals = self.series, self.numerals
        if numerals is None:
            if series.dtype == pl.Duration:
                return series.dt.total_seconds()
            return series if self.numeric else pl.Series(dtype=pl.Float64).clear(len(series))
        marks = numerals.marks
        if len(numerals.doubtful) and len(marks := marks or frozenset(self._marks())) > 1:
            raise self.error(_DOUBT.format(numerals.doubtful[0].strip()))
        return numerals.numbers("," if marks == {","} else ".")

    def without(self, values: Sequence[str]) -> pl.Series:
        """The column, with nulls in place of these values and ranges."""
        series = self.series
        found = np.zeros(len(series), bool)
        ranges = number_ranges(values)
        if self.numerals and len(ranges) < len(values):
            keys = set(map(fold, values))
            texts = series.cast(pl.String)
            words = texts.filter(texts.cast(pl.Float64, strict=False).is_null()).drop_nulls()
            named = [text for text in words.unique() if fold(text) in keys]
            found |= texts.is_in(named).fill_null(False).to_numpy()
        elif series.dtype.is_temporal():
            found |= series.dt.to_string().str.head(10).is_in(values).fill_null(False).to_numpy()
        if ranges:
            numbers = self.numbers()
            for low, high in ranges:
                found |= (low <= numbers) & (numbers <= high)
        if not found.any():
            return series
        return pl.select(pl.when(pl.Series(~found)).then(series).alias(self.name)).to_series()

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
        spell = tidy if self.numerals else unpadded
        texts = ["" if value is None else spell(str(value)) for value in values]
        return Distinct(codes.astype(np.min_scalar_type(len(texts))), texts)

    def numbers(self) -> Floats:
        """The column as quantities: NaN where it is missing, infinite or not a number."""
        series = self.quantities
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
        parsed = np.empty(len(self.distinct.texts))
        parsed[self.distinct.codes] = self.numbers()
        return parsed

    @cached_property
    def _parsed_days(self) -> Floats:
        try:
            return parse_days(self.distinct.texts)
        except AmbiguousDateError as example:
            raise self.error(
                f"holds dates such as {str(example)!r}, where either the day or the month may "
                "come first. Write them as 2024-12-31."
            ) from None

    def refuse_unknown_century(self, latest: float = -np.inf) -> None:
        """Stop at a year of two digits that reads as far in the future, and after day `latest`."""
        if self.dates is None:
            texts = self.distinct.texts
            late = self._parsed_days > max(latest, time.time() / 86_400 + 3_653)
            if short := next(filter(lacks_century, compress(texts, late)), None):
                raise self.error(
                    f"holds dates such as {short!r}, whose century is not clear. "
                    "Write years with four digits."
                )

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
                f"{text[:60]!r}. Correct it, or declare it with --missing{advice}."
            )


class Columns:
    """A table whose columns are found by any spelling of their names."""

    def __init__(
        self,
        frame: pl.DataFrame,
        origin: str = "the table",
        missing: Sequence[str] = (),
        coded: Iterable[str] = (),
        spared: Iterable[str] = (),
    ) -> None:
        """`missing` holds `[COL=]VALUE`s to blank, and `coded` names columns of codes.

        A value that names no column is not looked for in the `spared` ones.
        """
        self.origin, self._coded = origin, tuple(coded)
        self._cells = {each.name: Cells(each, origin, self.marks) for each in frame.get_columns()}
        self.frame = frame
        if missing:
            self._blank(missing, {column_key(name) for name in spared})

    def without(self, missing: Sequence[str]) -> "Columns":
        """The table with more values blanked."""
        other = copy(self)
        other._blank(missing)
        return other

    def _blank(self, missing: Sequence[str], spared: Set[str] = frozenset()) -> None:
        named = tuple(spec for spec in missing if parse_missing(spec)[0])
        declared = (
            (
                cells,
                declared_for(cells.name, named if column_key(cells.name) in spared else missing),
            )
            for cells in (self if missing else ())
        )
        if blanked := [cells.without(values) for cells, values in declared if values]:
            self.frame = self.frame.with_columns(blanked)
            self._cells = self._cells | {s.name: Cells(s, self.origin, self.marks) for s in blanked}

    def __iter__(self) -> Iterator[Cells]:
        return iter(self._cells.values())

    def __getitem__(self, name: str) -> Cells:
        self.require([name])
        return self._cells.get(name) or self._cells[self._names[column_key(name)]]

    def marks(self) -> set[str]:
        """The decimal marks that the table's quantities show."""
        coded = {column_key(name) for name in self._coded}
        shown: tuple[set[str], set[str]] = set(), set()
        for cells in self:
            if cells.numerals:
                shown[column_key(cells.name) in coded].update(cells.numerals.marks)
        # A comma in a code settles nothing, but it leaves a doubt.
        return shown[0] or ({".", ","} if "," in shown[1] else set())

    def refuse_doubtful_numbers(self, written_with: str) -> None:
        """Refuse 1,234 or 1.234, by the marks given, where nothing shows what it is."""
        for cells in () if self.marks() else self:
            if cells.numerals and cells.numerals.likely:
                doubtful = cells.numerals.doubtful
                if len(found := doubtful.filter(doubtful.str.contains(f"[{written_with}]"))):
                    raise cells.error(_DOUBT.format(found[0].strip()))

    def require(self, names: Iterable[str]) -> None:
        """Refuse a table that lacks any of these columns."""
        for name in names:
            if (cells := self.get(name)) is None:
                raise unknown(f"column in {self.origin} named", name, self._cells)
            if cells.name.rstrip() + REPEAT in self._cells and cells.name.rstrip() in self._cells:
                raise cells.error("is there twice. Rename one of them.")

    def get(self, name: str) -> Cells | None:
        """The column of that name, if there is one."""
        return self._cells.get(
            name if name in self._cells else self._names.get(column_key(name), name)
        )

    @cached_property
    def _names(self) -> dict[str, str]:
        return {column_key(name): name for name in self._cells}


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
