"""The outcome, as 0 and 1."""

from collections.abc import Collection

import numpy as np

from fairhold.arrays import Ints
from fairhold.errors import unknown
from fairhold.objectives.strata import BINARY
from fairhold.schema.classes import class_key
from fairhold.tables.cells import Cells
from fairhold.tables.codes import unpadded
from fairhold.tables.selection import NO, YES, as_range, matching, nothing_selected, select
from fairhold.tables.spelling import DASHES, fold, quoted


def read_labels(cells: Cells, positive: str | None, advice: str = "") -> Ints:
    """Each row's label: 1, 0, or -1 where it is missing."""
    if positive is not None and as_range(positive):
        return select(cells, positive)
    distinct = cells.distinct
    blank = {""} if positive in ("+", "-") else {"", *DASHES}
    values = {key: text for key, text in distinct.values.items() if key not in blank}
    bare = set(map(unpadded, values))
    if positive is None and (not bare <= YES | NO or {"0", "-1"} <= bare):
        raise cells.error(
            f"holds {quoted(values.values())}. Say which value is the positive outcome with "
            f"--positive, or give a range such as 1..4{advice if len(values) > 2 else ''}. "
            "Declare any code for none with --missing."
        )
    wanted = _positives(values, positive)
    # One site may hold a single class. Several values, none of them positive, are a slip.
    if positive is not None and len(values) > 1 and not wanted:
        raise nothing_selected(cells, positive)
    labels = [-1 if key in blank else key in wanted for key in distinct.keys]
    return distinct.per_row(np.array(labels, np.int8))


def label_key(value: str) -> str:
    """What every spelling of a class has in common: Y is also yes, true and 1."""
    key = unpadded(fold(value))
    return "1" if key in YES else "0" if key in NO else key


def _positives(keys: Collection[str], positive: str | None) -> set[str]:
    """T and F are true and false only in a label that holds nothing but yes and no."""
    wanted = label_key(positive or "1")
    classes = {key: label_key(key) for key in keys}
    yes_and_no = {*classes.values()} == {"0", "1"} and not {"0", "-1"} <= classes.keys()
    if yes_and_no or len(keys) == 1 or positive is None:
        return {key for key in keys if classes[key] == wanted}
    return matching(positive, keys)


def rest(selection: str) -> str:
    """The name of everything that a value or a range leaves over."""
    return f"not {selection}"


def class_names(cells: Cells, labels: Ints, positive: str | None) -> tuple[str | None, str | None]:
    """What a table calls its negative and its positive class, where it holds them."""
    if positive is not None and as_range(positive):
        return rest(positive), positive
    distinct = cells.distinct
    side = np.empty(len(distinct.keys), int)
    side[distinct.codes] = labels
    side_of = dict(zip(distinct.keys, side.tolist(), strict=True))
    no, yes = ([t for key, t in distinct.values.items() if side_of[key] == y] for y in (0, 1))
    if positive is not None and len(set(map(label_key, no))) > 1:
        no = [rest(yes[0] if yes else positive)]
    return next(iter(no), None), next(iter(yes), None)


def merged_negatives(cells: Cells, positive: str | None) -> list[str]:
    """A note, if several values count as negative: one of them may mean "not known yet"."""
    if positive is None or as_range(positive):
        return []
    values = cells.distinct.values
    positives = _positives(values.keys() - DASHES, positive)
    others = [key for key in values if key not in positives | DASHES]
    if len(set(map(label_key, others))) < 2:
        return []
    return [
        f"In {cells.name!r}, {quoted(map(values.__getitem__, others))} all count as negative. "
        "If one means that the outcome is not known, declare it with --missing."
    ]


def class_index(value: str, classes: tuple[str, ...]) -> int:
    """Which of the classes a user means."""
    for key in (fold, class_key, label_key)[: 3 if len(classes) == BINARY else 2]:
        if key(value) in (answers := list(map(key, classes))):
            return answers.index(key(value))
    raise unknown("value of the label", value, classes)
