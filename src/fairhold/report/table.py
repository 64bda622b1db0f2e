"""Rows of text that the terminal, the report and the model card each draw in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairhold.report.wording import percent, span
from fairhold.result import Interval, Rate

NONE = "–"


@dataclass(frozen=True)
class Table:
    """The first column names each row."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: Sequence[int] = ()
    """The rows to draw the eye to."""
    bars: Sequence[Rate] = ()
    """The first rows' rates, which a page draws after the third column."""


def rate_cell(rate: Rate | None, interval: bool = True) -> str:
    """A share with its interval, such as 83.9% (83.1 to 84.7)."""
    if rate is None or rate.interval is None:
        return "withheld" if rate and rate.rows else "undefined"
    low, high = (
        f"{100 * end:.0f}" if rate.interval[1] - rate.interval[0] > 0.05 else f"{100 * end:.1f}"
        for end in rate.interval
    )
    return percent(rate.value) + f" ({low} to {high})" * interval


def within(interval: Interval | None) -> str:
    """An interval in brackets, to follow a figure."""
    return f" ({span(interval)})" if interval and interval[0] < interval[1] else ""
