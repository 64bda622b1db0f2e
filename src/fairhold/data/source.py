"""One table, examined where it lies: its labels, its groups and its feature columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairhold.arrays import Floats, Ints
from fairhold.data.leaks import leaking
from fairhold.data.persons import tie_rows
from fairhold.data.twins import without_twins
from fairhold.errors import InputError
from fairhold.objectives.strata import BINARY, stratum_of
from fairhold.schema.classes import read_classes
from fairhold.schema.comparison import compare_features, undeclared_codes
from fairhold.schema.declared import declared_classes, declared_schema
from fairhold.schema.encoding import checked_labels
from fairhold.schema.groups import Membership, parse_spec, read_membership
from fairhold.schema.labels import class_names, merged_negatives, read_labels
from fairhold.settings import MIN_ROWS, DataSettings
from fairhold.tables.cells import Cells, Columns
from fairhold.tables.kinds import Kind, infer_kind, keeps_raw_numbers
from fairhold.tables.limits import MAX_COLUMNS, MAX_NAME
from fairhold.tables.missing import likely_codes
from fairhold.tables.spelling import REPEAT, column_key, counted, quoted, shortest

_WEIGHT_NAME = re.compile(
    r"(sampl(e|ing)|survey|design|person|household|hh|case|panel|raked|pop(ulation)?|p|f) ?"
    r"(weights?|wg?t)|(fnl|final) ?wg?t|wgt|pwgtp|perwt\w*|wt(mec|int|fa|ss)\w*|_?llcpwt"
)


@dataclass(frozen=True)
class Source:
    """The labelled rows of one table. They belong to one client or are split among several."""

    columns: Columns
    features: list[tuple[Cells, Kind]]
    labels: Ints
    """Each row's index in `classes`."""
    classes: tuple[str | None, ...]
    """The negative and the positive class, or with `multiclass` those that this table holds."""
    membership: Membership
    notes: list[str]
    weights: Floats | None = None
    draws: Floats | None = None
    """A number between 0 and 1 that the rows of one person share, if rows are tied to persons."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def stratum(self) -> Ints:
        """Each row's stratum, of the table's own groups and classes."""
        return stratum_of(self.membership.of_row, self.labels, len(self.classes))


def examine(frame: pl.DataFrame, origin: str, settings: DataSettings) -> Source:
    """Decide what each column is, and note everything that is left out or looks wrong."""
    if settings.label is None:
        raise InputError("Name the column to predict with --label.")
    settings.check_label()
    columns, notes = _read(frame, origin, settings), []
    label = columns[settings.label]
    classes, labels = _read_label(label, settings)
    if not (labelled := labels >= 0).any():
        raise label.error("has no values.")
    if not labelled.all():
        notes.append(f"Left out {_some_rows(int((~labelled).sum()))} with no {label.name!r}.")
        columns, labels = _read(frame.filter(labelled), origin, settings), labels[labelled]
        label = columns[settings.label]
    notes += merged_negatives(label, settings.positive)
    notes += undeclared_codes(
        columns, label.name, settings.positive, settings.sensitive, multiclass=settings.multiclass
    )

    membership = read_membership(columns, settings.sensitive)
    rows = np.bincount(membership.of_row)
    for index, spec in enumerate(settings.sensitive):
        name = columns[parse_spec(spec)[0]].name
        if name == label.name:
            raise label.error("cannot be both the label and a sensitive attribute.")
        if missing := int(rows[[each[index] is None for each in membership.combinations]].sum()):
            notes.append(
                f"{name!r} is missing in {_some_rows(missing)}. "
                "Such rows train the model, but are in none of its groups."
            )

    features = _features(columns, settings, notes)
    draws, person, tied = tie_rows(columns, features, labels, membership, settings)
    features = [(cells, kind) for cells, kind in features if cells is not person]
    features, twins = without_twins(features, columns, membership, settings)
    notes += [*tied, *twins, *_remarks(features, settings)]
    if settings.schema:
        schema = declared_schema(settings)
        checked_labels(label, schema)
        notes += compare_features(columns, schema)
    if leaks := leaking(features, labels):
        subject = f"A class of {label.name!r}" if len(classes) > BINARY else repr(label.name)
        notes.append(
            f"{subject} can be told almost perfectly from {quoted(leaks)} alone. "
            "If a column is not known at the time of prediction, leave it out with --drop."
        )
    weights = read_weights(columns[settings.weight]) if settings.weight else None
    return Source(columns, features, labels, classes, membership, notes, weights, draws)


def _read_label(cells: Cells, settings: DataSettings) -> tuple[tuple[str | None, ...], Ints]:
    if settings.multiclass:
        return read_classes(cells, declared_classes(settings))
    labels = read_labels(cells, settings.positive, ", or make each value a class with --multiclass")
    return class_names(cells, labels, settings.positive), labels


def _some_rows(rows: int) -> str:
    """Notes are published with the result, so they give no count of a few people."""
    return counted(rows) if rows >= MIN_ROWS else f"fewer than {MIN_ROWS} rows"


def _remarks(features: list[tuple[Cells, Kind]], settings: DataSettings) -> Iterator[str]:
    """Notes on numbers that may not be quantities of the person."""
    codes: list[str] = []
    for cells, kind in features:
        if kind != "number" or keeps_raw_numbers(settings, cells.name):
            continue
        codes += [f"{cells.name}={shortest(code)}" for code in likely_codes(cells.numbers())]
        if _WEIGHT_NAME.fullmatch(column_key(cells.name)) and not (cells.numbers() < 0).any():
            yield (
                f"{cells.name!r} looks like a survey weight, but it is a feature, and the gaps "
                "are not weighted. Name it in --weight, or in --drop."
            )
    if codes:
        yield (
            f"These look like codes for a missing value: {quoted(codes, 20)}. "
            "If they are, declare each with --missing."
        )


def read_weights(cells: Cells) -> Floats:
    """Each row's weight."""
    cells.refuse_strays()
    weights = cells.numbers()
    if not (usable := weights >= 0).all():
        raise cells.error(
            f"needs a finite weight of 0 or more in every row, and row {usable.argmin() + 1} "
            "has none."
        )
    if not weights.any():
        raise cells.error("has a weight of zero in every row.")
    return weights


def candidate_columns(columns: Columns, settings: DataSettings) -> list[Cells]:
    """The columns that the settings neither drop nor give another use."""
    sensitive = [parse_spec(spec)[0] for spec in settings.sensitive]
    roles = (settings.label, settings.client_column, settings.weight, settings.person, *sensitive)
    named = filter(None, (columns.get(name) for name in (*roles, *settings.drop) if name))
    reserved = {cells.name.rstrip(REPEAT) for cells in named}
    return [cells for cells in columns if cells.name.rstrip(REPEAT) not in reserved]


def _read(frame: pl.DataFrame, origin: str, settings: DataSettings) -> Columns:
    """The table without its missing values. A code for any column spares names and weights."""
    groups = (parse_spec(spec)[0] for spec in settings.sensitive)
    coded = (settings.label or "", *groups, *settings.categorical)
    spared = filter(None, (settings.client_column, settings.person, settings.weight))
    return Columns(frame, origin, settings.missing, coded, spared)


def _features(
    columns: Columns, settings: DataSettings, notes: list[str]
) -> list[tuple[Cells, Kind]]:
    coded = {columns.get(name) for name in settings.categorical}
    candidates = candidate_columns(columns, settings)
    if len(candidates) > MAX_COLUMNS:
        raise InputError(
            f"There are {len(candidates):,} feature columns in {columns.origin}, "
            f"and the limit is {MAX_COLUMNS:,}."
        )
    features: list[tuple[Cells, Kind]] = []
    left_out: dict[str, list[str]] = {}
    seen: dict[str, Cells] = {}
    for cells in candidates:
        if len(cells.name) > MAX_NAME:
            raise cells.error(f"has a name longer than {MAX_NAME} characters.")
        if (twin := seen.setdefault(column_key(cells.name), cells)) is not cells:
            raise cells.error(f"has the same name as {twin.name!r}. Rename one of them.")
        raw_numbers = keeps_raw_numbers(settings, cells.name)
        kind = "category" if cells in coded else infer_kind(cells, raw_numbers=raw_numbers)
        if kind == "number" or kind == "date" or kind == "category":
            features.append((cells, kind))
        else:
            left_out.setdefault(kind, []).append(cells.name)
    notes += [f"Left out as {why}: {quoted(names, 20)}." for why, names in left_out.items()]
    return features
