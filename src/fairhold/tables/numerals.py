"""Numbers as people write them: 1.234,5 and 1,234.5, with a currency or a percent sign."""

import re
from dataclasses import dataclass

import polars as pl

from fairhold.tables.spelling import MISSING, NO_NUMBER, fold

_SAMPLE = 1_000
_DECORATION = r"[\s'’$€£¥₹%]"
_EXPONENT = r"([eE][+-]?\d{1,2})?$"
_POINT = r"^[+-]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)" + _EXPONENT
_COMMA = r"^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)" + _EXPONENT
_SHAPE = (
    r"^\(?[-+−]?[$€£¥₹]?\s?[-+−]?[\d.,]+([\s'’]\d{3})*[\d.,]*([eE][+-]?\d+)?"
    r"\s?[$€£¥₹%]?[-)]?$"
)


@dataclass(frozen=True)
class _Written:
    """A column's distinct texts, and their values under each decimal mark."""

    texts: pl.Series
    point: pl.Series
    comma: pl.Series

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some text cannot do without."""
        needs = {".": self.comma.is_null(), ",": self.point.is_null()}
        readable = needs["."] != needs[","]
        return {mark for mark, needed in needs.items() if (needed & readable).any()}


def with_numbers(table: pl.DataFrame, separator: str) -> pl.DataFrame:
    """Turn the text columns that hold numbers into numbers.

    1,234 is read by the decimal mark that its column, or else its table, shows elsewhere.
    """
    columns, written, marks = {}, {}, set()
    for series in table:
        if (numbers := _cast(series, pl.Int64)) is not None:
            series = numbers
        elif (numbers := _cast(series, pl.Float64)) is not None and _shows_point(series):
            series = numbers
            marks.add(".")
        elif column := _read(series):
            written[series.name] = column
            marks |= column.marks
        columns[series.name] = series
    for name, column in written.items():
        values = _values(name, column, column.marks or marks, separator)
        columns[name] = _rewrite(columns[name], column.texts, values)
    return pl.DataFrame(columns)


def _cast(series: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """The column as plain numbers, unless it holds anything else but missing values."""
    for part in (series.head(_SAMPLE), series):
        numbers = part.cast(dtype, strict=False)
        if numbers.null_count() > part.null_count():
            others = part.filter(numbers.is_null()).drop_nulls().unique()
            if numbers.null_count() == len(series) or any(fold(t) not in MISSING for t in others):
                return None
    return numbers


def _shows_point(series: pl.Series) -> bool:
    """Whether some value rules out points between thousands."""
    sample = series.head(_SAMPLE).drop_nulls()
    return any(
        "." in text[:-1] and text[-1].isdigit() and not re.match(_COMMA, text) for text in sample
    )


def _read(series: pl.Series) -> _Written | None:
    """Both readings of a column, if most of what it holds looks like numbers."""
    sample = series.drop_nulls()
    sample = sample.gather_every(1 + len(sample) // _SAMPLE).str.strip_chars()
    sample = sample.filter(~sample.str.to_lowercase().is_in(list(NO_NUMBER)))
    if 2 * sample.str.contains(_SHAPE).sum() <= len(sample):
        return None
    texts = series.drop_nulls().unique(maintain_order=True)
    text = pl.first().str.strip_chars()
    bare = pl.when(text.str.contains(_SHAPE)).then(
        text.str.replace_all(_DECORATION, "")
        .str.replace("−", "-")
        .str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")
    )
    unit = pl.when(text.str.ends_with("%")).then(100).otherwise(1)
    readings = texts.to_frame().select(
        pl.when(bare.str.contains(pattern))
        .then(bare.str.replace_many([grouping, mark], ["", "."]).cast(pl.Float64, strict=False))
        .truediv(unit)
        .alias(mark)
        for pattern, mark, grouping in ((_POINT, ".", ","), (_COMMA, ",", "."))
    )
    return _Written(texts, *readings)


def _values(name: str, column: _Written, marks: set[str], separator: str) -> pl.Series:
    doubtful = column.texts.filter(column.point != column.comma)
    if marks == {","}:
        return column.comma.fill_null(column.point)
    # Where commas part the cells, or none is in doubt, a point is a decimal point.
    usual = not marks and (separator == "," or not doubtful.str.contains(",").any())
    if marks == {"."} or doubtful.is_empty() or (usual and separator != ";"):
        return column.point.fill_null(column.comma)
    raise ValueError(
        f"In the column {name!r}, the mark in {doubtful[0].strip()!r} may part thousands or "
        "decimals. Save the table without thousands separators, or with commas between its cells"
    )


def _rewrite(series: pl.Series, texts: pl.Series, values: pl.Series) -> pl.Series:
    """The column as numbers, or as text with its numbers made plain if it holds words too."""
    words = texts.filter(values.is_null()).str.strip_chars().str.to_lowercase()
    if not words.is_in(list(MISSING)).all():
        values = values.cast(pl.String).fill_null(texts)
    elif ((values == values.round()) & (values.abs() < 1e15)).all():
        values = values.cast(pl.Int64)
    return series.replace_strict(texts, values, default=None, return_dtype=values.dtype)
