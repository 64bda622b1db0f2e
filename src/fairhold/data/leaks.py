"""Find a column that gives the label away."""

import numpy as np

from fairhold.arrays import Floats, Ints
from fairhold.objectives.strata import BINARY
from fairhold.tables.cells import Cells
from fairhold.tables.kinds import Kind

_SAMPLE = 1_000
"""Rows of each label that are looked at."""
_ERROR = 0.02
_FEWEST = 10
_MOST_CLASSES = 10


def leaking(features: list[tuple[Cells, Kind]], labels: Ints) -> list[str]:
    """The columns that alone tell a common class from the rest almost without error."""
    rows = np.bincount(labels)
    classes = np.argsort(-rows, kind="stable")[:_MOST_CLASSES] if len(rows) > BINARY else [1]
    telling = {
        cells
        for each in classes
        for cells, found in separations(features, (labels == each).astype(np.int8))
        if found >= 1 - 2 * _ERROR
    }
    return [cells.name for cells, _ in features if cells in telling]


def separations(features: list[tuple[Cells, Kind]], labels: Ints) -> list[tuple[Cells, float]]:
    """For each column alone, the best true- less false-positive rate for labels 1 against 0."""
    sides = [np.flatnonzero(labels == label) for label in (0, 1)]
    if min(map(len, sides)) < _FEWEST:
        return []
    sides = [rows[:: 1 + len(rows) // _SAMPLE] for rows in sides]
    rows = np.concatenate(sides)
    # Each label weighs one in all, so a rare label is not predicted by ignoring it.
    signed = np.repeat([-1 / len(sides[0]), 1 / len(sides[1])], [len(side) for side in sides])
    found = []
    for cells, kind in features:
        if kind == "category":
            separation = _by_category(cells.distinct.codes[rows], signed)
        else:
            values = cells.days() if kind == "date" else cells.numbers()
            separation = _by_threshold(values[rows], signed)
        found.append((cells, separation))
    return found


def _by_category(codes: Ints, signed: Floats) -> float:
    if np.count_nonzero(np.bincount(codes)) * _FEWEST > len(codes):
        return 0.0
    return float(np.abs(np.bincount(codes, signed)).sum() / 2)


def _by_threshold(values: Floats, signed: Floats) -> float:
    # Being filled in only after the outcome is a common leak, so missing sorts as a value.
    values = np.where(np.isnan(values), np.inf, values)
    order = values.argsort()
    cuts = values[order[1:]] != values[order[:-1]]
    return float(np.abs(signed[order].cumsum()[:-1][cuts]).max(initial=0))
