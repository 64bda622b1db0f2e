"""A label in which each value is a class."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from fairhold.arrays import Ints
from fairhold.errors import InputError
from fairhold.tables.cells import Cells
from fairhold.tables.codes import unpadded
from fairhold.tables.limits import MAX_CLASSES, MAX_NAME
from fairhold.tables.spelling import DASHES, MISSING, fold, natural, quoted


def class_key(value: str) -> str:
    """What every spelling of a class has in common: 1, 1.0 and 01 are one."""
    return unpadded(fold(value))


def in_class_order(names: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value, and then text by the alphabet."""
    return tuple(sorted(names, key=lambda name: natural(class_key(name))))


def read_classes(cells: Cells, declared: Sequence[str] = ()) -> tuple[tuple[str, ...], Ints]:
    """The classes that a table holds, and each row's index among them, or -1 where it has none."""
    if (spellings := cells.series.n_unique()) > 100 * MAX_CLASSES:
        raise _too_many(cells, spellings)  # Before any time goes into tidying them.
    distinct = cells.distinct
    blank = frozenset() if "+" in distinct.values else DASHES - set(map(class_key, declared))
    names: dict[str, str] = {}
    for key, text in distinct.values.items():
        if key not in blank:
            names.setdefault(class_key(text), text)
    if len(names) > MAX_CLASSES:
        raise _too_many(cells, len(names))
    if any(len(name) > MAX_NAME for name in names.values()):
        raise cells.error(f"has a class whose name is longer than {MAX_NAME} characters.")
    classes = in_class_order(names.values())
    return classes, distinct.per_row(places_among(distinct.texts, classes))


def known_classes(cells: Cells, classes: Sequence[str]) -> Ints:
    """Each row's index among these classes, or -1 where it has none. Any other is refused."""
    own, _ = read_classes(cells)
    if others := list(compress(own, places_among(own, classes) < 0)):
        raise cells.error(
            f"holds {quoted(others)}, but the classes are {quoted(classes, 10)}. "
            f"Code it alike, or leave those rows out with --missing '{cells.name}={others[0]}'."
        )
    return cells.distinct.per_row(places_among(cells.distinct.texts, classes))


def places_among(names: Sequence[str | None], classes: Sequence[str]) -> Ints:
    """Each name's index among the classes, or -1 if it is none of them."""
    place = {class_key(name): index for index, name in enumerate(classes)}
    return np.array([place.get(class_key(name or ""), -1) for name in names], np.int8)


def check_classes(classes: Sequence[str]) -> None:
    """Refuse a list that no label could have."""
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"A label needs 2 to {MAX_CLASSES} classes, not {len(classes):,}.")
    seen = set()
    for name in classes:
        if len(name) > MAX_NAME:
            raise InputError(f"The class {name[:60]!r} has a name of over {MAX_NAME} characters.")
        if (key := class_key(name)) in MISSING:
            raise InputError(
                f"{name!r} cannot be the name of a class, since it means a missing value. "
                "Rename it in the data."
            )
        if key in seen:
            raise InputError(f"The class {name!r} is named twice.")
        seen.add(key)


def _too_many(cells: Cells, values: int) -> InputError:
    return cells.error(
        f"has {values:,} different values, and the limit is {MAX_CLASSES} classes. "
        "Sort them into bands first, or set a range against the rest with --positive."
    )
