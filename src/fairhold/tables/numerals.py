"""Numbers as people write them: 1.234,5 and 1,234.5, with a currency or a percent sign."""

import re
from functools import cached_property

import polars as pl

from fairhold.tables.spelling import MISSING, NO_NUMBER, fold

_SAMPLE = 1_000
_DECORATION = r"[\s'’$€£¥₹%]"
_EXPONENT = r"([eE](-\d{1,3}|\+?\d{1,2}))?$"
_POINT = r"^[+-]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)" + _EXPONENT
_COMMA = r"^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)" + _EXPONENT
_SHAPE = (
    r"^\(?[-+−]?[$€£¥₹]?\s?[-+−]?[\d.,]+([\s'’]\d{3})*[\d.,]*([eE][+-]?\d+)?"
    r"\s?[$€£¥₹%]?[-)]?$"
)
_CHOICES = r"^[1-9]\d?(, ?[1-9]\d?)+$"


class Numerals:
    """A column of text, and what it would be as numbers."""

    def __init__(self, series: pl.Series) -> None:
        self._series = series

    @cached_property
    def plain(self) -> pl.Series | None:
        """The numbers, if all are written as programs write them."""
        whole = _cast(self._series, pl.Int64)
        if whole is not None:
            return whole
        numbers = _cast(self._series, pl.Float64)
        return numbers if numbers is not None and _shows_point(self._series) else None

    @cached_property
    def likely(self) -> bool:
        """Whether most of the cells look like numbers."""
        sample = self._series.drop_nulls()
        sample = sample.gather_every(1 + len(sample) // _SAMPLE).str.strip_chars()
        sample = sample.filter(~sample.str.to_lowercase().is_in(list(NO_NUMBER)))
        return 2 * sample.str.contains(_SHAPE).sum() > len(sample)

    @cached_property
    def lists_choices(self) -> bool:
        """Whether cells such as 1,2 list the boxes ticked: in order, and each used elsewhere."""
        if self.plain is not None or not self.likely:
            return False
        texts = self._readings["text"].str.strip_chars()
        listed = texts.filter(texts.str.contains(","))
        if listed.is_empty() or not listed.str.contains(_CHOICES).all():
            return False
        lists = [list(map(int, text.split(","))) for text in listed]
        last, first = {each[-1] for each in lists}, {text.partition(",")[0] for text in texts}
        return (
            all(each == sorted(set(each)) for each in lists)
            and last != {5}  # halves
            and 2 * sum(str(each) in first for each in last) >= len(last)
        )

    @cached_property
    def marks(self) -> frozenset[str]:
        """The decimal marks that some cell cannot do without."""
        if self.plain is not None:
            return frozenset("." if self.plain.dtype.is_float() else "")
        if not self.likely or self.lists_choices:
            return frozenset()
        _, point, comma = self._readings
        needs = {".": comma.is_null(), ",": point.is_null()}
        readable = needs["."] != needs[","]
        return frozenset(mark for mark, needed in needs.items() if (needed & readable).any())

    @cached_property
    def doubtful(self) -> pl.Series:
        """The cells such as 1,234, unless the column itself shows how to read them."""
        if self.plain is not None or len(self.marks) == 1:
            return self._series.clear()
        texts, point, comma = self._readings
        return texts.filter(point != comma)

    def numbers(self, mark: str) -> pl.Series:
        """Each row's number, with this decimal mark where either would do. Words are null."""
        if self.plain is not None:
            return self.plain
        texts, point, comma = self._readings
        values = comma.fill_null(point) if mark == "," else point.fill_null(comma)
        if ((values == values.round()) & (values.abs() < 1e15)).all():
            values = values.cast(pl.Int64)
        return self._series.replace_strict(texts, values, default=None, return_dtype=values.dtype)

    @cached_property
    def _readings(self) -> pl.DataFrame:
        """The distinct texts, and their values under each decimal mark."""
        text = pl.first().str.normalize("NFKC").str.strip_chars().str.to_lowercase()
        text = text.replace({"true": "1", "false": "0"})
        bare = pl.when(text.str.contains(_SHAPE)).then(
            text.str.replace_all(_DECORATION, "")
            .str.replace("−", "-")
            .str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")
        )
        unit = pl.when(text.str.ends_with("%")).then(100).otherwise(1)
        readings = (
            pl.when(bare.str.contains(pattern))
            .then(bare.str.replace_many([grouping, mark], ["", "."]).cast(pl.Float64, strict=False))
            .truediv(unit)
            .alias(mark)
            for pattern, mark, grouping in ((_POINT, ".", ","), (_COMMA, ",", "."))
        )
        texts = self._series.drop_nulls().unique(maintain_order=True).to_frame("text")
        return texts.select("text", *readings)


def all_missing(texts: pl.Series) -> bool:
    """Whether no cell holds a value."""
    texts = texts.drop_nulls()
    return texts.is_empty() or (
        fold(texts[0]) in MISSING and all(fold(text) in MISSING for text in texts.unique())
    )


def _cast(series: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """The column as plain numbers, unless it holds anything else but missing values."""
    for part in (series.head(50), series):
        numbers = part.cast(dtype, strict=False)
        if numbers.null_count() > part.null_count() and (
            numbers.null_count() == len(series) or not all_missing(part.filter(numbers.is_null()))
        ):
            return None
    return numbers


def _shows_point(series: pl.Series) -> bool:
    """Whether some value rules out points between thousands."""
    return any(
        "." in text[:-1] and text[-1].isdigit() and not re.match(_COMMA, text)
        for text in series.head(_SAMPLE).drop_nulls()
    )
