"""Checks that the settings fit the tables, and that the tables fit each other."""

from collections.abc import Sequence
from difflib import get_close_matches
from itertools import product

from fairhold.data.source import Source
from fairhold.errors import InputError, unknown
from fairhold.schema.classes import check_classes, class_key, known_classes
from fairhold.schema.declared import read_schema
from fairhold.schema.groups import parse_spec
from fairhold.settings import DataSettings
from fairhold.tables.cells import Cells
from fairhold.tables.kinds import Kind
from fairhold.tables.missing import parse_missing
from fairhold.tables.selection import nothing_selected
from fairhold.tables.spelling import column_key, fold, quoted

_ONE_CLASS = "has only one class, so there is nothing to learn."
_FEW_CLASSES = 20


def check_named_columns(
    sources: Sequence[Source], settings: DataSettings, *, partial: bool = False
) -> None:
    """Refuse a name in --drop, --categorical, --missing or a declared schema that no table has.

    If the tables are only part of the federation, refuse it just where it looks misspelt.
    """
    names = {column_key(cells.name): cells.name for each in sources for cells in each.columns}
    declared = read_schema(settings.schema).quantities if settings.schema else ()
    blanked = filter(None, (parse_missing(spec)[0] for spec in settings.missing))
    wanted = (*settings.drop, *settings.categorical, *blanked, *(each.name for each in declared))
    named = {column_key(name): name for name in wanted}
    for key, name in named.items():
        if key not in names and (
            not partial or get_close_matches(key, names.keys() - named.keys(), cutoff=0.8)
        ):
            raise unknown("column", name, names.values())
    for source, quantity in product(sources, declared):
        if cells := source.columns.get(quantity.name):
            cells.refuse_strays(date=quantity.date)


def check_federation(sources: Sequence[Source], settings: DataSettings) -> None:
    """With every table at hand, refuse what could only be a mistake."""
    label = sources[0].columns[settings.label or ""]
    if settings.multiclass:
        _check_classes(sources, settings)
    elif not any(source.labels.any() for source in sources):
        raise nothing_selected(label, settings.positive or "1")
    elif all(source.labels.all() for source in sources):
        raise label.error(_ONE_CLASS)
    for index, spec in enumerate(settings.sensitive):
        name, selection = parse_spec(spec)
        cells = sources[0].columns[name]
        held = (each[index] for source in sources for each in source.membership.combinations)
        groups = {fold(group): group for group in held if group is not None}
        if selection is not None and fold(selection) not in groups:
            raise nothing_selected(cells, selection)
        if len(groups) < 2:
            found = f"only the group {quoted(groups.values())}" if groups else "no values"
            raise cells.error(f"has {found}, and fairness takes two groups.")
    _check_kinds(sources)


def _check_classes(sources: Sequence[Source], settings: DataSettings) -> None:
    labels = [source.columns[settings.label or ""] for source in sources]
    held = {class_key(name or "") for source in sources for name in source.classes}
    if len(held) < 2:
        raise labels[0].error(_ONE_CLASS)
    if settings.classes:
        check_classes(settings.classes)
        for label in labels:
            known_classes(label, settings.classes)
    elif len(held) > max(_FEW_CLASSES, (rows := sum(map(len, sources))) / 2):
        raise labels[0].error(
            f"has {len(held):,} different values in {rows:,} rows, so they are not classes. "
            "Sort them into bands first."
        )


def _check_kinds(sources: Sequence[Source]) -> None:
    first: dict[str, tuple[Cells, Kind]] = {}
    for source in sources:
        for cells, kind in source.features:
            other, other_kind = first.setdefault(column_key(cells.name), (cells, kind))
            if kind != other_kind:
                raise InputError(
                    f"The column {cells.name!r} holds {_describe(cells, kind)}, but "
                    f"{_describe(other, other_kind)}. Make them alike, or name it in "
                    "--categorical or --drop."
                )


def _describe(cells: Cells, kind: Kind) -> str:
    values = list(cells.distinct.values.values())
    if kind == "category":
        strays = zip(cells.distinct.texts, cells.strays(), strict=False)
        values = [text for text, stray in strays if stray] or values
    held = {"number": "numbers", "date": "dates", "category": "text"}[kind]
    return f"{held} in {cells.origin} ({quoted(values, 2)})"
