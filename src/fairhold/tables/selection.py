"""A value or a range that picks rows, as in `--positive 1..4` and `--sensitive race=White`."""

from collections.abc import Collection, Set

import numpy as np

from fairhold.arrays import Ints
from fairhold.errors import InputError, unknown
from fairhold.tables.cells import Cells
from fairhold.tables.codes import unpadded
from fairhold.tables.spelling import as_range as as_range
from fairhold.tables.spelling import fold

YES = frozenset({"1", "true", "yes", "y", "t"})
NO = frozenset({"0", "-1", "false", "no", "n", "f"})
_SYNONYMS = ({"1", "true", "yes", "y"}, {"0", "false", "no", "n"})


def select(cells: Cells, selection: str) -> Ints:
    """For each row: 1 if it is selected, 0 if not, and -1 if its value is missing."""
    if ends := as_range(selection):
        cells.refuse_strays()
        numbers = cells.numbers()
        inside = (ends[0] <= numbers) & (numbers <= ends[1])
        return inside.astype(np.int8) - np.isnan(numbers)
    distinct = cells.distinct
    wanted = matching(selection, distinct.values)
    return distinct.per_row(
        np.array([key in wanted if key else -1 for key in distinct.keys], np.int8)
    )


def matching(selection: str, keys: Collection[str]) -> set[str]:
    """Which of a column's keys mean the value. Padding counts only if one is spelt just so."""
    wanted = spellings(selection)
    if fold(selection) in keys:
        return {key for key in keys if key in wanted}
    return {key for key in keys if unpadded(key) in wanted or key == unpadded(fold(selection))}


def spellings(value: str) -> Set[str]:
    """The folded spellings that mean a value: yes is also true and 1."""
    return next((each for each in _SYNONYMS if fold(value) in each), {fold(value)})


def nothing_selected(cells: Cells, selection: str) -> InputError:
    """The error for a selection that no row matches."""
    if as_range(selection):
        return cells.error(f"has no value in the range {selection}.")
    kind = f"value in the column {cells.name!r} of {cells.origin} that reads"
    return unknown(kind, selection, list(cells.distinct.values.values())[:1000])
