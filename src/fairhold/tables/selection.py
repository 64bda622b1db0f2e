"""A value or a range that picks rows, as in `--positive 1..4` and `--sensitive race=White`."""

import math
from collections.abc import Set

import numpy as np

from fairhold.arrays import Ints
from fairhold.errors import InputError, unknown
from fairhold.tables.cells import Cells
from fairhold.tables.spelling import as_number, fold

YES = frozenset({"1", "true", "yes", "y", "t"})
NO = frozenset({"0", "-1", "false", "no", "n", "f"})
_SYNONYMS = ({"1", "true", "yes"}, {"0", "false", "no"})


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


def select(cells: Cells, selection: str) -> Ints:
    """For each row: 1 if it is selected, 0 if not, and -1 if its value is missing."""
    if ends := as_range(selection):
        cells.refuse_strays()
        numbers = cells.numbers()
        inside = (ends[0] <= numbers) & (numbers <= ends[1])
        return inside.astype(np.int8) - np.isnan(numbers)
    wanted, distinct = spellings(selection), cells.distinct
    return distinct.per_row(
        np.array([key in wanted if key else -1 for key in distinct.keys], np.int8)
    )


def spellings(value: str) -> Set[str]:
    """The folded spellings that mean a value: yes is also true and 1."""
    return next((each for each in _SYNONYMS if fold(value) in each), {fold(value)})


def nothing_selected(cells: Cells, selection: str) -> InputError:
    """The error for a selection that no row matches."""
    if as_range(selection):
        return cells.error(f"has no value in the range {selection}.")
    kind = f"value in the column {cells.name!r} of {cells.origin} that reads"
    return unknown(kind, selection, list(cells.distinct.values.values())[:1000])
