"""Checks that the settings fit the tables, and that the tables fit each other."""

from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import product

from fairhold.data.source import Source
from fairhold.errors import InputError, unknown
from fairhold.schema.declared import read_schema
from fairhold.schema.groups import parse_spec
from fairhold.settings import DataSettings
from fairhold.tables.cells import Cells
from fairhold.tables.kinds import Kind
from fairhold.tables.selection import nothing_selected
from fairhold.tables.spelling import as_number, column_key, fold, quoted


def check_named_columns(
    sources: Sequence[Source], settings: DataSettings, *, partial: bool = False
) -> None:
    """Refuse a name in --drop, --categorical or a declared schema that no table has.

    If the tables are only part of the federation, refuse it just where it looks misspelt.
    """
    names = {column_key(cells.name): cells.name for each in sources for cells in each.columns}
    declared = read_schema(settings.schema).quantities if settings.schema else ()
    wanted = (*settings.drop, *settings.categorical, *(each.name for each in declared))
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
    if not any(source.labels.any() for source in sources):
        raise nothing_selected(label, settings.positive or "1")
    if all(source.labels.all() for source in sources):
        raise label.error("has only one class, so there is nothing to learn.")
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
        if selection is None:
            _check_initials(sources, index, name)
    _check_label_codes(sources)
    _check_kinds(sources)


def _check_label_codes(sources: Sequence[Source]) -> None:
    """Refuse 0/1 in one table and 1/2 in another, where 1 most likely means opposite things."""
    origins = {each.classes[0]: each.columns.origin for each in sources if each.classes[0]}
    codes = [as_number(name) for name in origins]
    if "0" in origins and "2" in origins and None not in codes:
        raise InputError(
            f"The label's negative value is 0 in {origins['0']} but 2 in {origins['2']}, so its "
            "positive value may mean opposite things. Code the label alike in every table."
        )


def _check_initials(sources: Sequence[Source], index: int, name: str) -> None:
    """Refuse M in one table and Male in another, which would pass for two groups."""
    tables: defaultdict[str, set[str]] = defaultdict(set)
    for source in sources:
        for combination in source.membership.combinations:
            tables[fold(combination[index] or "")].add(source.columns.origin)
    for word, holders in tables.items():
        if word[1:] and word.isalpha() and (others := tables.get(word[0])) and not others & holders:
            raise InputError(
                f"The column {name!r} has {word[0]!r} in {min(others)} but {word!r} in "
                f"{min(holders)}. If they are one group, spell them alike."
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
