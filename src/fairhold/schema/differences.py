"""Compare the sites with each other, from their summaries.

Sites that code the label or a group in two ways stop the run only if more than f stand on each
side. Honest sites then disagree. Any other difference is a note, so f liars cannot stop a run.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import median
from typing import Literal

from fairhold.errors import InputError
from fairhold.schema.declared import declared_classes
from fairhold.schema.groups import parse_spec
from fairhold.schema.labels import label_key
from fairhold.schema.signs import ENOUGH_ROWS, abbreviates, other_units
from fairhold.schema.summary import most_values
from fairhold.schema.vetting import Description, Vetted
from fairhold.settings import DataSettings
from fairhold.tables.codes import unpadded
from fairhold.tables.selection import spellings
from fairhold.tables.spelling import as_number, column_key, fold, quoted

_MISSED = 10
"""A site lacks a value if, at the other sites' share, it would have this many rows of it."""
_FEW_CATEGORIES = 12
_MOST_NOTES = 20

_Role = Literal["outcome", "class", "group"]
_IF_MEANT: dict[_Role, str] = {
    "outcome": "",
    "class": " If these are different classes, declare every class with --classes.",
    "group": " If these are different groups, name the column in --categorical.",
}


@dataclass(frozen=True)
class _Coding:
    """One site's common values in a column: each one's spelling and share, by key."""

    site: str
    rows: int
    values: dict[str, tuple[str, float]]


@dataclass(frozen=True)
class _Rift:
    """Two camps of sites, each with a common value that the other lacks."""

    text: str
    witnesses: int
    """The sites in the smaller camp. None count if a site holds both values."""
    plain: bool
    """Whether it can only be a slip, and not sites with different people."""


def compare_sites(vetted: Sequence[Vetted], settings: DataSettings, f: int) -> list[str]:
    """Notes on labels, groups, categories and units that differ between sites."""
    sites = sorted((each for each in vetted if each.client), key=lambda each: each.client)
    notes = []
    for rift in _rifts([(each.client, each.rows, each.values) for each in sites], settings, f):
        if rift.witnesses > f:
            raise InputError(rift.text)
        notes.append(rift.text)
    columns = defaultdict(list)
    for site in sites:
        for key, claim in site.columns.items():
            if claim.rows >= ENOUGH_ROWS:
                columns[key].append((site.client, claim))
    found = [note for key in sorted(columns) for note in _odd_features(columns[key])]
    if len(found) > _MOST_NOTES:
        found[_MOST_NOTES:] = [f"{len(found) - _MOST_NOTES:,} more columns differ between sites."]
    return notes + found


def refuse_plain_slips(
    sites: Sequence[str],
    rows: Sequence[int],
    values: Sequence[Sequence[dict[str, float]]],
    settings: DataSettings,
) -> None:
    """With every table at hand, no summary can lie, and one site's slip is worth mending."""
    for rift in _rifts(list(zip(sites, rows, values, strict=True)), settings, 0):
        if rift.plain and rift.witnesses:
            raise InputError(rift.text)


def _rifts(
    sites: Sequence[tuple[str, int, Sequence[dict[str, float]]]], settings: DataSettings, f: int
) -> Iterator[_Rift]:
    """The widest rift in the label, and in each sensitive column."""
    meant = set(map(column_key, settings.categorical))
    positive = None if settings.multiclass else settings.positive or "1"
    roles = [(settings.label or "", positive), *map(parse_spec, settings.sensitive)]
    for place, (name, selection) in enumerate(roles):
        if place and (column_key(name) in meant or (settings.schema and not selection)):
            continue
        role: _Role = "group" if place else "class" if settings.multiclass else "outcome"
        key = label_key if role == "outcome" else _selection_key if selection else _group_key
        declared = set(map(key, declared_classes(settings) if role == "class" else ()))
        codings = [
            _Coding(site, rows, {key(text): (text, n) for text, n in values[place].items()})
            for site, rows, values in sites
            if len(values) > place and values[place]
        ]
        holders = Counter(value for each in codings for value in each.values)
        common = sorted(holders, key=lambda value: (-holders[value], value))
        rifts = [
            rift
            for pair in combinations(common[: 2 * most_values(settings)[place]], 2)
            if not declared.issuperset(pair)
            # Values on the same side of a selection do no harm, unless the codes are shifted.
            if not selection or key(selection) in pair or None not in map(as_number, pair)
            if max(map(holders.__getitem__, pair)) < len(codings)
            if (rift := _rift(name, pair, codings, f, role))
        ]
        if rifts:
            yield max(rifts, key=lambda rift: (rift.witnesses, rift.plain))


def _group_key(text: str) -> str:
    return unpadded(fold(text))


def _selection_key(text: str) -> str:
    return min(spellings(_group_key(text)))


def _rift(
    name: str, pair: tuple[str, str], codings: Sequence[_Coding], f: int, role: _Role
) -> _Rift | None:
    both = sum(pair[0] in each.values and pair[1] in each.values for each in codings)
    if both > f:
        return None
    alike = abbreviates(*pair) or pair[0] in spellings(pair[1])
    camps = [
        [each for each in codings if held in each.values and lacked not in each.values]
        for held, lacked in (pair, pair[::-1])
    ]
    if not all(camps):
        return None
    held = [{key: text for c in camp for key, (text, _) in c.values.items()} for camp in camps]
    # A value that is recoded is at nearly every site, in one form or the other.
    everywhere = len(camps[0]) + len(camps[1]) + both >= len(codings) - f
    if not (alike or everywhere or held[0].keys().isdisjoint(held[1])):
        return None
    shares = [median(c.values[key][1] for c in camp) for key, camp in zip(pair, camps, strict=True)]
    # A site with one value, such as a women's hospital, shows nothing of how it codes the others.
    witnesses = min(
        sum(alike or (len(each.values) > 1 and each.rows * share >= _MISSED) for each in camp)
        for camp, share in zip(camps, shares[::-1], strict=True)
    )
    # Sites may well lack classes, so one that holds both speaks against as many that do not.
    if witnesses <= (both if role == "class" else 0):
        return None
    sides = (
        f"{quoted(sorted(values.values()), 8)} at {_named(each.site for each in camp)}"
        for values, camp in zip(held, camps, strict=True)
    )
    text = f"{name!r} holds {', but '.join(sides)}. Code it alike at every site."
    return _Rift(text + _IF_MEANT[role], 0 if both else witnesses, alike or role != "group")


def _odd_features(claims: Sequence[tuple[str, Description]]) -> Iterator[str]:
    """A note on the sites that differ from the median site, or from what most sites hold."""
    name = claims[0][1].column.name
    moments = sorted(
        ((column.mean, column.deviation), site)
        for site, claim in claims
        if (column := claim.column).kind == "number" and column.present >= ENOUGH_ROWS
        if column.mean is not None and column.deviation
    )
    usual = moments[(len(moments) - 1) // 2][0] if moments else (0.0, 0.0)
    if odd := [(own[0], site) for own, site in moments if other_units(own, usual)]:
        yield (
            f"{name!r} averages {odd[-1][0]:.3g} at {_named(site for _, site in odd)}, but "
            f"{usual[0]:.3g} elsewhere: a likely difference of units or codes. "
            "If so, convert it, or leave it out with --drop."
        )
    named = {site: c.categories for site, c in claims if 1 < len(c.categories) <= _FEW_CATEGORIES}
    holders = Counter(key for each in named.values() for key in each)
    common = max(sorted(holders), key=holders.__getitem__, default="")
    # Where every site has its own values, such as its wards, none of them is odd.
    if 2 * holders[common] >= len(named):
        known = {k: text for c in named.values() if common in c for k, (text, _) in c.items()}
        if apart := [site for site, own in named.items() if known.keys().isdisjoint(own)]:
            yield (
                f"{name!r} holds {quoted(text for text, _ in named[apart[0]].values())} at "
                f"{_named(apart)}, but {quoted(known.values())} elsewhere. "
                "If they mean the same, code them alike."
            )


def _named(sites: Iterable[str]) -> str:
    return quoted(sorted(sites), 8)
