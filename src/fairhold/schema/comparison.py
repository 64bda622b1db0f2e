"""Compare a table with a schema. Every way of using a model goes through here."""

from collections.abc import Iterator, Sequence
from itertools import combinations, compress, islice

import numpy as np
import polars as pl

from fairhold.arrays import Floats
from fairhold.schema.definition import Quantity, Schema
from fairhold.schema.encoding import checked_labels, slots_of
from fairhold.schema.groups import parse_spec
from fairhold.schema.labels import merged_negatives
from fairhold.schema.signs import ENOUGH_ROWS, abbreviates, other_units
from fairhold.schema.summary import MAX_VALUES
from fairhold.settings import DataSettings
from fairhold.tables.cells import Columns
from fairhold.tables.codes import Codes
from fairhold.tables.missing import likely_codes, means_no_answer
from fairhold.tables.selection import as_range, matching, spellings
from fairhold.tables.spelling import fold, quoted, shortest


def compare(
    frame: pl.DataFrame, schema: Schema, *, groups: bool = False, label: bool = False
) -> list[str]:
    """Notes on what the model can read but never learnt from, which is often a faulty export.

    If the `groups` or the `label` are to be used, codes other than those of training are refused.
    """
    columns = schema.read(frame)
    notes = compare_features(columns, schema)
    if label:
        checked_labels(columns[schema.label], schema)
        notes += merged_negatives(columns[schema.label], schema.positive)
    if groups:
        notes += compare_groups(columns, schema)
    specs = schema.sensitive if groups else ()
    return notes + undeclared_codes(columns, schema.label if label else "", schema.positive, specs)


def compare_features(columns: Columns, schema: Schema) -> list[str]:
    """The notes on those of the schema's features that the table has."""
    notes: list[str] = []
    empty = []
    for quantity in schema.quantities:
        if cells := columns.get(quantity.name):
            values = cells.days() if quantity.date else cells.numbers()
            if not len(values := values[~np.isnan(values)]):
                empty.append(quantity.name)
            else:
                notes += _compare_quantity(values, quantity)
    for category in schema.categories:
        if cells := columns.get(category.name):
            distinct = cells.distinct
            spare = slots_of(cells, category, schema) == len(category.values)
            keys = set(compress(distinct.keys, spare))
            if not distinct.values:
                empty.append(category.name)
            elif unseen := [text for key, text in distinct.values.items() if key in keys]:
                notes.append(
                    f"New to the model in {category.name!r}, so read as other: {quoted(unseen)}. "
                    f"If they are other spellings, write them as {quoted(category.values, 3)}."
                )
    if empty and columns.frame.height:
        notes.append(f"Missing in every row, though the model uses them: {quoted(empty, 20)}.")
    return notes


def _compare_quantity(values: Floats, quantity: Quantity) -> Iterator[str]:
    name, centre, scale = quantity.name, quantity.centre, quantity.scale
    if quantity.clip > 1e20:  # It was never scaled, so the schema does not know its range.
        return
    if codes := [code for code in likely_codes(values) if abs(code - centre) > 5 * scale]:
        yield (
            f"In {name!r}, {shortest(codes[0])} looks like a code for a missing value, but the "
            "model reads it as a number. Leave those cells empty."
        )
    elif (np.abs(values - centre) > quantity.clip * scale).mean() > 0.05:
        yield f"Far outside what training saw, so check the units: {name!r}."
    elif (
        len(values) >= ENOUGH_ROWS
        and not quantity.date
        and other_units((values.mean(), values.std()), (centre, scale))
    ):
        yield (
            f"{name!r} averages {values.mean():.3g}, and did {centre:.3g} in training. "
            "Check that its units and codes are the same."
        )


def compare_groups(columns: Columns, schema: Schema) -> list[str]:
    """Notes on groups that training never saw. Initials that would miscount one are refused."""
    notes = []
    for place, (name, selection) in enumerate(map(parse_spec, schema.sensitive)):
        if as_range(selection or ""):
            continue
        cells = columns[name]
        held, known = cells.distinct.values, {key[place] for key in schema.combination_index}
        if selection and not matching(selection, held):
            held = {fold(selection): selection} | held
        codes = Codes(known)
        new = [text for key, text in held.items() if codes.find(key) not in known]
        if new and (problem := _initials(held, selection)):
            raise cells.error(problem)
        if new and known and not selection:
            notes.append(
                f"{cells.name!r} has groups that training did not: {quoted(new)}. "
                "If they are other spellings, code them as in training."
            )
    return notes


def refuse_initials(columns: Columns, settings: DataSettings) -> None:
    """Refuse F beside Female among groups or classes, unless `--categorical` says it is meant."""
    meant = {columns.get(name) for name in settings.categorical}
    label = columns[settings.label or ""]
    if settings.multiclass and not (settings.classes or settings.schema or label in meant):
        # Among classes, 1 beside Y is a digit beside a letter.
        words = {key: text for key, text in label.distinct.values.items() if not key.isdigit()}
        if problem := _initials(words, None):
            raise label.error(f"{problem} If not, name the column in --categorical.")
    for name, selection in map(parse_spec, settings.sensitive):
        cells = columns[name]
        if cells in meant or as_range(selection or ""):
            continue
        if problem := _initials(cells.distinct.values, selection):
            raise cells.error(f"{problem} If not, name the column in --categorical.")


def _initials(values: dict[str, str], selection: str | None) -> str | None:
    """The problem with two values that seem to be one, and would fall in different groups."""
    keys = list(islice(values, MAX_VALUES))
    chosen = matching(selection, keys) if selection else set()
    for one, other in combinations(keys, 2):
        parted = not selection or (one in chosen) != (other in chosen)
        if parted and (abbreviates(one, other) or other in spellings(one)):
            short, long = sorted((values[one], values[other]), key=len)
            return f"has {short!r}, which may mean {long!r}. If so, spell them alike."
    return None


def undeclared_codes(
    columns: Columns,
    label: str,
    positive: str | None,
    specs: Sequence[str],
    *,
    multiclass: bool = False,
) -> list[str]:
    """Notes on values such as 999 or Refused that pass for a group, a class or an outcome."""
    roles = [(*parse_spec(spec), "a member of a group") for spec in specs]
    if label and (multiclass or as_range(positive or "")):
        roles.append((label, positive, "an outcome"))
    notes = []
    for name, selection, role in roles:
        cells = columns[name]
        if cells.numeric:
            found = list(map(shortest, likely_codes(cells.numbers())))
        else:
            found = [text for key, text in cells.distinct.values.items() if means_no_answer(key)]
        if found := [text for text in found if fold(text) != fold(selection or "")]:
            notes.append(
                f"In {cells.name!r}, a row with {quoted(found)} counts as {role}. If the value is "
                f"not known there, train with --missing '{cells.name}={found[0]}'."
            )
    return notes
