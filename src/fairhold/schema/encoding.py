"""Apply a schema to rows."""

import msgspec
import numpy as np
import polars as pl

from fairhold.arrays import Array, Ints
from fairhold.errors import InputError
from fairhold.objectives.strata import stratum_of
from fairhold.schema.classes import known_classes
from fairhold.schema.definition import Category, Schema, in_order
from fairhold.schema.features import Features
from fairhold.schema.groups import Membership, check_strata, combination_key, read_membership
from fairhold.schema.labels import label_key, read_labels, rest
from fairhold.tables.cells import Cells, Columns
from fairhold.tables.spelling import DASHES, quoted, shortest


def encode_features(frame: pl.DataFrame | Array, schema: Schema) -> Features:
    """The features of rows to predict. A column that is absent or holds no numbers is refused."""
    if isinstance(frame, pl.DataFrame):
        return checked_features(schema.read(frame), schema)
    if not schema.image:
        raise InputError("The model takes a table, as a Polars DataFrame.")
    return schema.image.features(frame)


def checked_features(columns: Columns, schema: Schema) -> Features:
    """The same from a table's columns."""
    columns.require(schema.columns)
    for quantity in schema.quantities:
        cells = columns[quantity.name]
        cells.refuse_strays(date=quantity.date)
        if quantity.date:
            cells.refuse_unknown_century(quantity.centre + 3 * quantity.scale)
    return features_of(columns, schema)


def covering(frame: pl.DataFrame, schema: Schema) -> Schema:
    """The schema, with strata added for the table's groups that training never saw."""
    spelt = {
        place: group
        for each in schema.combinations
        for place, group in zip(enumerate(combination_key(each)), each, strict=True)
    }
    combinations = set(schema.combinations)
    for each in read_membership(schema.read(frame), schema.sensitive).combinations:
        combinations.add(tuple(map(spelt.get, enumerate(schema.known_key(each)), each)))
    check_strata(len(combinations), schema.sensitive, len(schema.classes))
    return msgspec.structs.replace(schema, combinations=in_order(combinations, schema.sensitive))


def features_of(columns: Columns, schema: Schema) -> Features:
    if schema.image:
        raise InputError(f"The model takes images of {schema.image}, not a table.")
    # Each column is written in one piece, and the whole is transposed once.
    rows, quantities = columns.frame.height, schema.quantities
    dense = np.empty((schema.dense_width, rows), np.float32)
    values = dense[: len(quantities)]
    with np.errstate(over="ignore"):
        for feature, quantity in zip(values, quantities, strict=True):
            if (cells := columns.get(quantity.name)) is None:
                feature[:] = np.nan
            else:
                numbers = cells.days() if quantity.date else cells.numbers()
                feature[:] = (numbers - quantity.centre) / quantity.scale
    missing = np.isnan(values)
    dense[len(quantities) :] = missing[[each.indicator for each in quantities]]
    values[missing] = 0
    limits = np.array([each.clip for each in quantities], np.float32)[:, None]
    np.clip(values, -limits, limits, out=values)

    codes = np.empty((len(schema.categories), rows), np.int32)
    offset = schema.dense_width
    for code, category in zip(codes, schema.categories, strict=True):
        spare = len(category.values)
        if (cells := columns.get(category.name)) is None:
            code[:] = offset + spare
        else:
            code[:] = cells.distinct.per_row(offset + slots_of(cells, category, schema))
        offset += spare + 1
    return Features(np.ascontiguousarray(dense.T), np.ascontiguousarray(codes.T), schema.width)


def slots_of(cells: Cells, category: Category, schema: Schema) -> Ints:
    """Each spelling's place among the category's values, or the spare place after them."""
    keys = list(map(category.codes.find, cells.distinct.keys))
    if schema.by_value and cells.numerals and cells.numerals.likely:
        for place, number in enumerate(cells.parsed.tolist()):
            if abs(number) < 1e15 and shortest(number) in category.slots:
                keys[place] = shortest(number)
    return np.array([category.slots.get(key, len(category.values)) for key in keys], np.int32)


def checked_labels(cells: Cells, schema: Schema) -> Ints:
    """Each row's label. A table whose classes are not those of the schema is refused."""
    if schema.multiclass:
        return known_classes(cells, schema.classes)
    labels = read_labels(cells, schema.positive)
    no, yes = schema.classes
    # Otherwise the classes are not values of the label, but names for them.
    if schema.positive and label_key(yes) == label_key(schema.positive) and no != rest(yes):
        held = {label_key(key) for key in cells.distinct.values.keys() - DASHES}
        if held - {label_key(yes)} and label_key(no) not in held:
            raise cells.error(
                f"holds {quoted(cells.distinct.values.values())}, but the model's classes are "
                f"{quoted(schema.classes)}. Code the label as in training."
            )
    return labels


def strata_of(membership: Membership, labels: Ints, schema: Schema, origin: str) -> Ints:
    index = schema.combination_index
    otherwise = index.get(("",) * len(schema.sensitive), -1) if schema.overflow else -1
    places = [index.get(schema.known_key(each), otherwise) for each in membership.combinations]
    combination = np.array(places, np.int32).take(membership.of_row)
    if (unknown := (combination < 0) & (labels >= 0)).any():
        groups = membership.combinations[membership.of_row[unknown.argmax()]]
        raise InputError(
            f"The schema has no group for {quoted(group or '(missing)' for group in groups)} in "
            f"{', '.join(schema.sensitive)}, which occurs in {origin}."
        )
    return np.where(labels < 0, -1, stratum_of(combination, labels, len(schema.classes)))
