"""Dates as people write them."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from fairhold.arrays import Floats

_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d\b"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d\d(?:\d\d)?\b|[a-z]{3,9} \d\d?,? \d{4}",
    re.IGNORECASE,
)
_UNAMBIGUOUS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%B %d, %Y", "%B %d %Y")
# Two-digit years come first: %Y would read 24 as the year 24.
_NAMED_MONTH = ("%d-%b-%y", "%d %b %y", "%d-%B-%Y")
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y")


class AmbiguousDateError(ValueError):
    """Nothing shows whether the day or the month comes first. The argument is an example."""


def looks_like_date(text: str) -> bool:
    """Whether the text starts with something in the shape of a date."""
    return _DATE.match(text) is not None


def lacks_century(text: str) -> bool:
    """Whether the text starts with a date whose year has two digits."""
    return (date := _DATE.match(text)) is not None and not re.search(r"\d{4}", date[0])


def parse_days(texts: Sequence[str]) -> Floats:
    """Days since 1970, or NaN. A time of day is ignored, and all texts share one order."""
    dates = pl.Series(texts, dtype=pl.String).str.extract(f"(?i)^({_DATE.pattern})")
    day_first, month_first = (
        _days(dates, (*order, *_NAMED_MONTH, *_UNAMBIGUOUS)) for order in (_DAY_FIRST, _MONTH_FIRST)
    )
    only_day = np.isnan(month_first) & ~np.isnan(day_first)
    only_month = np.isnan(day_first) & ~np.isnan(month_first)
    differ = np.abs(day_first - month_first) > 0
    if only_day.any() == only_month.any() and (doubtful := differ | only_day).any():
        raise AmbiguousDateError(texts[int(doubtful.argmax())])
    return month_first if only_month.any() else day_first


def _days(dates: pl.Series, formats: Sequence[str]) -> Floats:
    attempts = [pl.first().str.to_date(each, strict=False) for each in formats]
    days = dates.to_frame().select(pl.coalesce(attempts).cast(pl.Float64))
    return days.to_series().to_numpy()
