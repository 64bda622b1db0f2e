"""When two pieces of text are the same value, and when they are no value at all."""

import math
import re
import unicodedata
from collections.abc import Iterable
from itertools import islice

from fairhold.errors import InputError

MISSING = frozenset({"", "?", ".", "na", "n/a", "n.a", "#n/a", "<na>", "nan", "null", "\\n"})
DASHES = frozenset({"-", "--", "–", "—"})
NO_NUMBER = (
    MISSING
    | DASHES
    | {"none", "unknown", "missing", "nat", "inf", "-inf", "infinity", "-infinity"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
"""Among numbers these are missing too. Among categories, "None" and "-" may well be answers."""

REPEAT = " "
"""Added to a column's name each time that a file repeats it."""

_WHOLE = re.compile(r"-?\d+", re.ASCII)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE](-\d{1,3}|\+?\d{1,2}))?", re.ASCII)


def as_number(text: str) -> float | None:
    """The value of a plainly written number."""
    return float(text) if _NUMBER.fullmatch(text) else None


def as_range(selection: str) -> tuple[float, float] | None:
    """The ends of `30..60`, `..24` or `65..`, both included. Other text is a single value."""
    low, dots, high = (part.strip() for part in selection.partition(".."))
    start = as_number(low) if low else -math.inf
    end = as_number(high) if high else math.inf
    if not dots or not (low or high) or start is None or end is None:
        return None
    if start > end:
        raise InputError(f"The range {selection!r} is empty. Write the lower end first.")
    return start, end


def shortest(number: float) -> str:
    """A number as text, with no point if it is whole."""
    number = float(number)
    return str(int(number)) if number.is_integer() and abs(number) < 1e15 else repr(number)


def tidy(text: str) -> str:
    """The text without stray spaces, or the .0 that programs add to whole numbers."""
    text = " ".join(text.split())
    return text[:-2] if text.endswith(".0") and _WHOLE.fullmatch(text[:-2]) else text


def fold(text: str) -> str:
    """What every spelling of a value has in common."""
    key = tidy(text if text.isascii() else unicodedata.normalize("NFKC", text)).casefold()
    return key.removesuffix(".") if key[-2:-1].isalpha() else key


def column_key(name: str) -> str:
    """What every spelling of a column's name has in common: "Blood pressure", blood_pressure."""
    return fold(re.sub(r"(?<=[^\W_])[-_](?=[^\W_])", " ", name))


def natural(key: str) -> tuple[bool, float, str]:
    """A sort key that puts numbers first, by value."""
    number = as_number(key)
    return number is None, number or 0.0, key


def quoted(values: Iterable[str], limit: int = 5) -> str:
    """The first few values, for a message."""
    shown = [repr(value[:60]) for value in islice(values, limit + 1)]
    return ", ".join(shown[:limit]) + (" and more" if len(shown) > limit else "")


def counted(number: int, noun: str = "row") -> str:
    """A number with its noun, such as 1 client or 1,200 rows."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
