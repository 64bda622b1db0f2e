"""Known shares of the population, from outside the federation."""

from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from fairhold.arrays import Floats, ratio
from fairhold.errors import InputError
from fairhold.objectives.strata import BINARY, stratum_of
from fairhold.schema.classes import known_classes
from fairhold.schema.definition import Schema
from fairhold.schema.groups import parse_spec
from fairhold.schema.labels import read_labels, rest
from fairhold.tables.cells import Cells, Columns
from fairhold.tables.files import read_table
from fairhold.tables.selection import select
from fairhold.tables.spelling import fold, quoted


def read_population(path: str | Path, schema: Schema, encoding: str = "utf-8") -> Floats:
    """Each stratum's share, from a table of the sensitive columns, the label and `share`.

    Shares may be counts or percentages, and rows of one stratum add up. A stratum that is not
    listed has none. A cell holds a value as in the data, or a side's name, such as "not 30..60".
    """
    table = read_table(path, encoding).filter(pl.any_horizontal(pl.all().is_not_null()))
    columns = Columns(table, Path(path).name)
    columns["share"].refuse_strays()
    shares = columns["share"].numbers()
    if not (shares >= 0).all() or not shares.sum() > 0:
        raise columns["share"].error("needs a number of 0 or more in every row, and not all 0.")
    label = columns[schema.label]
    if schema.multiclass:
        labels = known_classes(label, schema.classes).tolist()
    else:
        labels = _sides(label, schema.positive, schema.classes)
    if -1 in labels:
        raise label.error("needs a value in every row.")
    groups = [_groups(columns, spec) for spec in schema.sensitive]
    total, listed = np.zeros(len(schema.strata)), np.zeros(len(schema.strata))
    for share, y, *combination in zip(shares, labels, *groups, strict=True):
        index = schema.combination_index.get(schema.known_key(tuple(combination)))
        if index is not None:
            stratum = stratum_of(index, y, len(schema.classes))
            total[stratum] += share
            listed[stratum] = 1
        elif share > 0:
            raise InputError(
                f"{columns.origin} gives a share to {quoted(map(str, combination))}, "
                "but no client has such rows. Check the spelling, or remove the row."
            )
    for attribute in schema.strata.attributes[: len(schema.sensitive)]:
        if not (attribute.members @ total > 0).sum() > 1:
            raise InputError(
                f"{columns.origin} must give shares to the groups of {attribute.name!r}: "
                f"{quoted(attribute.groups)}."
            )
    if not schema.strata.by_label(total).any(axis=0).all():
        each = "both classes" if len(schema.classes) == BINARY else quoted(schema.classes, 10)
        raise label.error(f"must give a share to {each}.")
    _refuse_forgotten_groups(listed, schema, columns.origin)
    return ratio(total, total.sum())


def _refuse_forgotten_groups(listed: Floats, schema: Schema, origin: str) -> None:
    """A group with no share is not held to the target. One that a liar made up need not be."""
    doubtful = set(schema.unconfirmed)
    confirmed = np.repeat(
        [each not in doubtful for each in schema.combinations], len(schema.classes)
    )
    for attribute in schema.strata.attributes:
        forgotten = (attribute.members @ confirmed > 0) & (attribute.members @ listed == 0)
        if forgotten.any():
            raise InputError(
                f"{origin} has no row for {quoted(compress(attribute.groups, forgotten))} in "
                f"{attribute.name!r}, which would be left out of the target. "
                "Give each group its share, or 0 if it is not in the population."
            )


def _groups(columns: Columns, spec: str) -> list[str | None]:
    name, selection = parse_spec(spec)
    cells = columns[name]
    if selection is None:
        return [cells.distinct.values.get(cells.distinct.keys[i]) for i in cells.distinct.codes]
    names = (rest(selection), selection)
    return [None if side < 0 else names[side] for side in _sides(cells, selection, names)]


def _sides(cells: Cells, selection: str | None, names: tuple[str, ...]) -> list[int]:
    """Each row's side, 0 or 1, or -1 where it is missing."""
    named = {fold(name): side for side, name in enumerate(names)}
    distinct = cells.distinct
    sides = distinct.per_row(np.array([named.get(key, -1) for key in distinct.keys]))
    others = Cells(cells.series.filter(pl.Series(sides < 0)), cells.origin)
    sides[sides < 0] = read_labels(others, None) if selection is None else select(others, selection)
    return [int(side) for side in sides]
