"""Sensitive SPECs, and the combination of groups that each row belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Ints
from fairhold.errors import InputError
from fairhold.objectives.strata import BINARY
from fairhold.schema.labels import rest
from fairhold.tables.cells import Columns
from fairhold.tables.limits import MAX_NAME, MAX_STRATA
from fairhold.tables.selection import select
from fairhold.tables.spelling import fold, natural, tidy

Combination = tuple[str | None, ...]
"""A group for each SPEC. `None` is a missing value."""


@dataclass(frozen=True)
class Membership:
    """The combinations that occur in a table, and each row's index among them."""

    combinations: list[Combination]
    of_row: Ints


def parse_spec(spec: str) -> tuple[str, str | None]:
    """The column of a SPEC, and the value or range that it sets against the rest, if any."""
    column, equals, selection = spec.partition("=")
    if not equals or not column:
        return spec, None
    if not selection.strip():
        raise InputError(f"The sensitive attribute {spec!r} needs a value or a range after the =.")
    return column.strip(), tidy(selection)


def combination_key(combination: Combination) -> tuple[str, ...]:
    """What every spelling of a combination has in common."""
    return tuple("" if group is None else fold(group) for group in combination)


def read_membership(columns: Columns, specs: Sequence[str]) -> Membership:
    """Sort a table's rows into groups, in an order that does not depend on the rows' own."""
    combinations: list[Combination] = [()]
    of_row: Ints = np.zeros(columns.frame.height, np.int32)
    for spec in specs:
        groups, group = _read_groups(columns, spec)
        pair = of_row * len(groups) + group
        held = np.bincount(pair, minlength=1) > 0
        check_strata(int(held.sum()), specs)
        combinations = [
            (*combinations[each // len(groups)], groups[each % len(groups)])
            for each in np.flatnonzero(held)
        ]
        of_row = (held.cumsum(dtype=np.int32) - 1).take(pair)
    return Membership(combinations, of_row)


def check_strata(combinations: int, specs: Sequence[str], classes: int = BINARY) -> None:
    """Refuse more combinations of groups than the limit allows."""
    if classes * combinations > MAX_STRATA:
        raise InputError(
            f"The groups of {', '.join(specs)} and the label make {classes * combinations:,} "
            f"strata or more, and the limit is {MAX_STRATA:,}. Use fewer attributes, or set one "
            "value or range against the rest, as in age=30..60."
        )


def _read_groups(columns: Columns, spec: str) -> tuple[list[str | None], Ints]:
    """The groups of one SPEC, with `None` last, and each row's index among them."""
    name, selection = parse_spec(spec)
    cells = columns[name]
    if selection is not None:
        return [selection, rest(selection), None], 1 - select(cells, selection)
    if len(cells.series) > 10 * MAX_STRATA and (most := cells.series.n_unique()) > 10 * MAX_STRATA:
        check_strata(most, [spec])  # Before any time goes into tidying them.
    distinct = cells.distinct
    if any(len(text) > MAX_NAME for text in distinct.texts):
        raise cells.error(f"has a group whose name is longer than {MAX_NAME} characters.")
    keys = sorted(distinct.values, key=natural)
    place = {key: index for index, key in enumerate([*keys, ""])}
    group = distinct.per_row(np.array([place[key] for key in distinct.keys], np.int32))
    return [*(distinct.values[key] for key in keys), None], group
