"""The estimator's `y`: its classes, as scikit-learn names them and as a table's label does."""

from typing import Any

import msgspec
import numpy as np
import polars as pl
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fairhold.arrays import Array
from fairhold.errors import InputError
from fairhold.objectives.strata import BINARY
from fairhold.schema.classes import class_key, places_among
from fairhold.schema.definition import Schema
from fairhold.schema.labels import rest
from fairhold.tables.limits import MAX_CLASSES
from fairhold.tables.spelling import MISSING, fold, quoted


class Target(msgspec.Struct, frozen=True):
    """The classes of a fitted estimator."""

    classes: list[bool | int | float | str]
    positive: int | None
    """An index in `classes`, if there are two."""
    merged: bool = False
    """Whether the first class stands for all of y's values but the positive one."""

    @property
    def names(self) -> tuple[str, ...]:
        """The classes as text."""
        return tuple(map(str, self.classes))

    def order(self, schema: Schema) -> list[int]:
        """Each class's index among the schema's."""
        if self.positive is not None and len(schema.classes) == BINARY:
            return [1 - self.positive, self.positive]
        order: list[int] = places_among(self.names, schema.classes).tolist()
        if sorted(order) != list(range(len(schema.classes))):
            raise InputError(
                f"y holds {quoted(self.names, 10)}, but the schema's classes are "
                f"{quoted(schema.classes, 10)}."
            )
        return order


def read_target(y: Any, positive: Any) -> tuple[Target, Array, pl.Series]:
    """The target, its classes in y's own type, and the label as a column of their names."""
    values, classes = _values_and_classes(y)
    if positive is not None and positive not in classes.tolist():
        raise InputError(f"positive={positive!r} is not one of {classes.tolist()}.")
    index = None if positive is None else classes.tolist().index(positive)
    if index is not None and len(classes) > BINARY:
        chosen = classes.tolist()[index]
        codes, classes = values == classes[index], np.array([rest(str(chosen)), chosen], object)
        target = Target(_plain(classes), 1, merged=True)
    else:
        codes = sum(k * (values == each) for k, each in enumerate(classes[1:], 1))
        target = Target(_plain(classes), 1 if index is None and len(classes) == BINARY else index)
    key = class_key if target.positive is None else fold
    if len(set(map(key, target.names)) - MISSING) < len(classes):
        raise InputError(
            f"In a table, some of y's classes {quoted(target.names, 10)} would read as one value, "
            "or as missing. Rename them, or number them."
        )
    name = getattr(y, "name", None)
    label = pl.Series(name if isinstance(name, str) and name else "label", target.names)
    return target, classes, label.gather(np.asarray(codes, np.uint32))


def _plain(classes: Array) -> list[Any]:
    return [each.item() if isinstance(each, np.generic) else each for each in classes]


def _values_and_classes(y: Any) -> tuple[Array, Array]:
    if y is None:
        raise InputError("FederatedClassifier requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        raise InputError("y has missing values (masked). Leave those rows out.")
    values = column_or_1d(y, warn=True)
    # Sorting every row's text would take as long as training, so only distinct values are sorted.
    distinct = np.array(list(set(values.tolist())), values.dtype)
    if any(
        str(value) in ("nan", "None", "<NA>") and not isinstance(value, str) for value in distinct
    ):
        raise InputError("y has missing values (NaN). Leave those rows out.")
    # Each is given twice, or scikit-learn would warn that so many might be no classes at all.
    check_classification_targets(distinct.repeat(2))
    if len(distinct) < BINARY:
        raise InputError(f"y has {len(distinct)} class, so there is nothing to learn.")
    if len(distinct) > MAX_CLASSES:
        raise InputError(
            f"y has {len(distinct):,} classes, and the limit is {MAX_CLASSES}. Merge some."
        )
    return values, np.sort(distinct)
