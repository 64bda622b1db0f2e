"""Codes that stand for a missing value: those that are declared, and those that show."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from fairhold.arrays import Floats
from fairhold.errors import InputError
from fairhold.tables.spelling import as_number, as_range, column_key, shortest

_FOR_COLUMN = re.compile(r"(.*[^<>=\s])\s*=(.*)", re.DOTALL)
_CODE = re.compile(r"-?(9+[6-8]?|8+|77+)(\.9+)?|-7")
_NO_ANSWER = re.compile(
    r"unknown|unk|missing|refused?|declined?( to \w+)?|undisclosed|unspecified|no (answer|response)"
    r"|not (known|stated|reported|given|recorded|specified|provided|available|applicable|asked)"
    r"|(prefer|rather) not( to)? \w+|(do not|don['’]?t) know"
)
_FAR = 3
"""A code lies this many times the range of the other values away from them."""


def parse_missing(spec: str) -> tuple[str | None, str]:
    """The column of `[COL=]VALUE`, if it has one, and the value."""
    column, value = found.groups() if (found := _FOR_COLUMN.fullmatch(spec)) else (None, spec)
    if not value.strip():
        raise InputError(f"--missing {spec!r} needs a value. An empty cell is always missing.")
    return column, value.strip()


def declared_for(column: str, specs: Iterable[str]) -> list[str]:
    """The values and ranges that are missing in a column."""
    declared = _by_column(tuple(specs))
    return declared.get(None, []) + declared.get(column_key(column), [])


@lru_cache(maxsize=8)
def _by_column(specs: tuple[str, ...]) -> dict[str | None, list[str]]:
    declared: dict[str | None, list[str]] = {}
    for column, value in map(parse_missing, specs):
        declared.setdefault(column and column_key(column), []).append(value)
    return declared


def number_ranges(values: Iterable[str]) -> list[tuple[float, float]]:
    """The ends of those values that are numbers or ranges."""
    ends = (as_range(each) if (n := as_number(each)) is None else (n, n) for each in values)
    return [each for each in ends if each]


def is_code(number: float) -> bool:
    """Whether the number has the shape of 9999, 998, 777 or -9."""
    return _CODE.fullmatch(shortest(number)) is not None


def means_no_answer(key: str) -> bool:
    """Whether the folded text says that the value was not given."""
    return _NO_ANSWER.fullmatch(key) is not None


def likely_codes(numbers: Floats) -> list[float]:
    """The repeated values such as 9999 that lie far from all others, or alone below zero."""
    if not any(is_code(end.reduce(numbers, initial=np.nan)) for end in (np.fmin, np.fmax)):
        return []
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    outer = [*range(min(4, len(values))), *range(len(values))[-4:]]
    shaped = np.zeros(len(values), bool)
    shaped[outer] = [is_code(each) and abs(each) > 6 for each in values[outer]]
    if len(rest := values[~shaped]) < 2:
        return []
    # A scale may well end in 7, 8 or 9, or in 99.
    low, high = rest[0], rest[-1]
    far = np.maximum(low - values, values - high) > _FAR * (high - low)
    below_zero = (values < 0) & (low >= 0) & (len(rest) > 20) & (counts > counts[~shaped].mean())
    return values[shaped & (far | below_zero) & (counts > 1)].tolist()  # type: ignore[no-any-return]
