"""Cut a summary from an untrusted client down to what an honest one could have sent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice

import msgspec

from fairhold.schema.groups import Combination, combination_key, parse_spec
from fairhold.schema.labels import rest
from fairhold.schema.summary import ColumnSummary, Summary, most_values
from fairhold.settings import DataSettings
from fairhold.tables.codes import padded_at_some
from fairhold.tables.limits import MAX_CLASSES, MAX_COLUMNS, MAX_FEATURES, MAX_NAME, MAX_STRATA
from fairhold.tables.missing import is_code
from fairhold.tables.spelling import MISSING, column_key, fold

_MAX_ROWS = 10**12


@dataclass(frozen=True)
class Description:
    """A client's possible column. Each category has its spelling and its rows, by key."""

    column: ColumnSummary
    client: int
    position: int
    rows: int
    categories: dict[str, tuple[str, int]]


@dataclass(frozen=True)
class Vetted:
    """A summary in which each thing is named once, by its key, and every number is possible."""

    columns: dict[str, Description]
    combinations: dict[tuple[str, ...], Combination]
    label: str
    classes: tuple[str | None, ...]
    client: str
    rows: int
    values: list[dict[str, float]]


class Vetter:
    """Vets the summaries of one federation, folding each spelling once."""

    def __init__(self, settings: DataSettings) -> None:
        self._most_values = most_values(settings)
        selections = [parse_spec(spec)[1] for spec in settings.sensitive]
        self._sides = [None if each is None else (each, rest(each)) for each in selections]
        self._key, self._column_key = cache(_key), cache(column_key)

    def __call__(self, client: int, summary: Summary) -> Vetted:
        """Drop whatever is impossible, and keep the rest."""
        columns: dict[str, Description] = {}
        room = MAX_FEATURES
        for position, column in enumerate(summary.columns[:MAX_COLUMNS]):
            if 0 < summary.rows <= _MAX_ROWS and len(column.name) <= MAX_NAME:
                categories = self._categories(column, summary.rows, room)
                room -= len(categories)
                possible = _possible(column, summary.rows)
                claim = Description(possible, client, position, summary.rows, categories)
                columns.setdefault(self._column_key(column.name), claim)
        combinations = filter(self._is_combination, summary.combinations[: MAX_STRATA // 2])
        named = summary.classes[: MAX_CLASSES + 1]
        classes = tuple(name if name and self._key(name) else None for name in named)
        return Vetted(
            columns,
            {combination_key(each): each for each in combinations},
            summary.label[:MAX_NAME],
            classes,
            summary.client[:MAX_NAME],
            min(summary.rows, _MAX_ROWS),
            [
                {
                    n: share
                    for n, share in islice(each.items(), most)
                    if 0 < share <= 1 and self._key(n)
                }
                for each, most in zip(summary.values, self._most_values, strict=False)
            ],
        )

    def _categories(
        self, column: ColumnSummary, rows: int, room: int
    ) -> dict[str, tuple[str, int]]:
        if column.kind != "category":
            return {}
        named = islice(column.categories.items(), room)
        categories = {
            key: (name, count)
            for name, count in named
            if 0 < count <= rows and (key := self._key(name))
        }
        return categories if sum(count for _, count in categories.values()) <= rows else {}

    def _is_combination(self, combination: Combination) -> bool:
        return len(combination) == len(self._sides) and all(
            group is None or (group in sides if sides else self._key(group))
            for group, sides in zip(combination, self._sides, strict=True)
        )


def unify_padding(vetted: Sequence[Vetted], specs: int) -> None:
    """Name a category or a group one way, where it is 01 at one client and 1 at another."""
    held = defaultdict(list)
    for summary in vetted:
        for name, claim in summary.columns.items():
            if claim.categories:
                held[name].append(claim.categories)
    for claims in held.values():
        bare = padded_at_some(claims)
        for categories in claims:
            for key in categories.keys() & bare:
                categories[bare[key]] = bare[key], categories.pop(key)[1]
    for place in range(specs):
        bare = padded_at_some({key[place] for key in each.combinations} for each in vetted)
        for combinations in (each.combinations for each in vetted if bare):
            for keys in list(combinations):
                groups = list(combinations.pop(keys))
                groups[place] = bare.get(keys[place], groups[place])
                combinations[combination_key(tuple(groups))] = tuple(groups)


def _key(name: str) -> str:
    """The folded name, which is empty if no table could hold it."""
    return "" if len(name) > MAX_NAME or (key := fold(name)) in MISSING else key


def _possible(column: ColumnSummary, rows: int) -> ColumnSummary:
    mean, deviation = column.mean, column.deviation
    if column.codes:
        column = msgspec.structs.replace(column, codes=tuple(filter(is_code, column.codes[:8])))
    if not 0 <= column.present <= rows:
        return ColumnSummary(column.name, column.kind, rows)
    if mean is None or deviation is None:
        sound = mean is deviation
    else:
        sound = column.present > 0 and abs(mean) <= 1e100 and 0 <= deviation <= 1e100
    return column if sound else msgspec.structs.replace(column, mean=None, deviation=None)
