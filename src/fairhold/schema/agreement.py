"""Agree on a schema from the clients' summaries, so that no f of them can wreck it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import starmap
from statistics import median

import msgspec
import numpy as np

from fairhold.errors import InputError
from fairhold.schema.class_agreement import agree_classes, classes_left_out
from fairhold.schema.declared import declared_schema
from fairhold.schema.definition import CLIP, Category, Quantity, Schema, in_order
from fairhold.schema.differences import compare_sites
from fairhold.schema.groups import Combination, check_strata, combination_key
from fairhold.schema.images import ImageFormat
from fairhold.schema.summary import Summary
from fairhold.schema.vetting import Description, Vetted, Vetter, unify_padding
from fairhold.schema.votes import admit, capped, plurality, winsorised_mean
from fairhold.settings import MIN_ROWS, DataSettings
from fairhold.tables.kinds import keeps_raw_numbers
from fairhold.tables.limits import MAX_COLUMNS, MAX_FEATURES, MAX_STRATA
from fairhold.tables.spelling import column_key, natural, quoted, shortest

_OWN_COMBINATIONS = 96
_OWN_CATEGORIES = 300
"""How many of each the clients may add, between them, with no one to confirm them."""
_UNCLIPPED = 1e30

Remarks = defaultdict[str, list[str]]
"""The columns to which each remark applies."""


def agree(
    summaries: Sequence[Summary],
    settings: DataSettings,
    tolerate: int,
    image: ImageFormat | None = None,
) -> Schema:
    """The schema that the summaries support, or the declared one. Their order does not matter."""
    settings.check_label()
    vetted = list(starmap(Vetter(settings), enumerate(summaries)))
    unify_padding(vetted, len(settings.sensitive))
    differences = compare_sites(vetted, settings, tolerate)
    if settings.schema:
        schema = declared_schema(settings)
        differences += classes_left_out(vetted, schema.classes, settings, tolerate)
        return msgspec.structs.replace(schema, notes=tuple(differences))
    if not summaries:
        raise InputError("No client described its table, so no schema can be agreed.")
    classes = agree_classes(vetted, settings, tolerate)
    differences += classes_left_out(vetted, classes, settings, tolerate)
    remarks: Remarks = defaultdict(list)
    quantities, coded, codes = [], {}, []
    for claims in _columns(vetted, tolerate, remarks):
        name = plurality(claim.column.name for claim in claims)
        kind = plurality(claim.column.kind for claim in claims)
        agreeing = [claim for claim in claims if claim.column.kind == kind]
        if len(agreeing) < len(claims):
            remarks["Some clients hold another kind of value, which counts as missing"].append(name)
        if kind == "category":
            coded[name] = agreeing
        elif kind == "number" and keeps_raw_numbers(settings, name):
            quantities.append(Quantity(name, clip=_UNCLIPPED))
        elif quantity := _quantity(name, agreeing, len(vetted), tolerate, remarks):
            quantities.append(quantity)
            codes += _missing_codes(quantity, agreeing, tolerate)
    room = MAX_FEATURES - 2 * len(quantities) - len(coded)
    categories = _categories(coded, tolerate, room, remarks)
    if codes:
        remarks["Read as missing"] = codes
    notes = differences + [f"{remark}: {quoted(names, 20)}." for remark, names in remarks.items()]
    if not quantities and not categories and not image:
        raise InputError(" ".join(["No column is left to learn from.", *notes]))
    combinations, unconfirmed, overflow = _combinations(vetted, settings, tolerate, len(classes))
    if overflow:
        notes.append(
            "A client named more groups than the others can confirm. Its rows in the rarest of "
            "them count as in no group. To keep them all, declare the groups with --schema."
        )
    label = settings.label or plurality(each.label for each in vetted)
    labels = [each.label for each in vetted if column_key(each.label) == column_key(label)]
    return Schema(
        label=plurality(labels or [label]),
        positive=settings.positive,
        multiclass=settings.multiclass,
        classes=classes,
        sensitive=settings.sensitive,
        combinations=combinations,
        unconfirmed=unconfirmed,
        intersections=settings.intersections,
        overflow=overflow,
        quantities=tuple(quantities),
        categories=tuple(categories),
        image=image,
        missing=(*settings.missing, *codes),
        notes=tuple(notes),
    )


def _columns(vetted: Sequence[Vetted], f: int, remarks: Remarks) -> list[list[Description]]:
    """The claims on each column that more than f clients hold, in the usual order of columns."""
    claims = defaultdict(list)
    for summary in vetted:
        for key, claim in summary.columns.items():
            claims[key].append(claim)
    kept: list[str] = []
    for key in sorted(claims, key=lambda key: (-len(claims[key]), key)):
        name = min(claim.column.name for claim in claims[key])
        if len(claims[key]) <= f or len(kept) == MAX_COLUMNS:
            remarks["Left out, because too few clients have it"].append(name)
            continue
        kept.append(key)
        if len(claims[key]) < len(vetted):
            remarks["Absent or unusable at some clients"].append(name)
    kept.sort(key=lambda key: (median(claim.position for claim in claims[key]), key))
    return [claims[key] for key in kept]


def _quantity(
    name: str, claims: Sequence[Description], clients: int, f: int, remarks: Remarks
) -> Quantity | None:
    date = claims[0].column.kind == "date"
    if date:
        remarks["Dates, used as a number of days"].append(name)
    # Sorted, so that sums do not depend on the clients' order.
    rows, present = np.array(
        sorted((claim.rows, claim.column.present) for claim in claims), float
    ).T
    indicator = len(claims) < clients or bool((present < rows).any())
    lacking = np.average(1 - present / rows, weights=capped(rows, f)) if indicator else 0.0
    missing_share = float(1 - (1 - lacking) * len(claims) / clients)
    columns = [claim.column for claim in claims if claim.column.mean is not None]
    if not columns:
        remarks["Not scaled, because no client has enough values"].append(name)
        return Quantity(name, 0.0, 1.0, _UNCLIPPED, indicator, missing_share, date)
    figures = sorted((each.present, each.mean, each.deviation) for each in columns)
    weights, means, deviations = np.array(figures, float).T
    centre = winsorised_mean(means, weights, f)
    squares = deviations**2 + (means - centre) ** 2
    varying = squares[squares > 0]
    if not len(varying) and not indicator:
        remarks["Left out as constant"].append(name)
        return None
    variance = winsorised_mean(squares, weights, f)
    if not variance:
        # It varies at f clients at most. A liar can only lower this, and features are clipped.
        variance = float(varying.min()) if len(varying) else 1.0
    scale = max(variance**0.5, 1e-100)
    return Quantity(
        name, centre, scale, indicator=indicator, missing_share=missing_share, date=date
    )


def _missing_codes(quantity: Quantity, claims: Sequence[Description], f: int) -> list[str]:
    """The codes that clients found. A liar gains nothing by one far from all real values."""
    found = Counter(code for claim in claims for code in set(claim.column.codes))
    return [
        f"{quantity.name}={shortest(code)}"
        for code in sorted(found)
        if found[code] > f or abs(code - quantity.centre) > CLIP * quantity.scale
    ]


def _categories(
    coded: dict[str, list[Description]], f: int, room: int, remarks: Remarks
) -> list[Category]:
    held: defaultdict[int, list[tuple[int, tuple[str, str]]]] = defaultdict(list)
    for name, claims in coded.items():
        for claim in claims:
            held[claim.client] += [(-n, (name, key)) for key, (_, n) in claim.categories.items()]
    lists = [[category for _, category in sorted(each)] for each in held.values()]
    admitted = defaultdict(list)
    for name, key in admit(lists, f, _OWN_CATEGORIES, room) if lists else ():
        admitted[name].append(key)
    categories = []
    for name, claims in coded.items():
        keys = sorted(admitted[name], key=natural)
        if not keys:
            remarks["Left out, because no value is common enough at any client to be named"].append(
                name
            )
        elif len(keys) == 1 and all(
            keys[0] in each.categories and each.categories[keys[0]][1] == each.rows
            for each in claims
            if each.rows >= MIN_ROWS
        ):
            remarks["Left out as constant"].append(name)
        else:
            categories.append(_category(name, keys, claims, f, remarks))
    return categories


def _category(
    name: str, keys: Sequence[str], claims: Sequence[Description], f: int, remarks: Remarks
) -> Category:
    rows = np.array([claim.rows for claim in claims], float)
    weights = capped(rows, f)
    names: defaultdict[str, list[str]] = defaultdict(list)
    totals: Counter[str] = Counter()
    for claim, discount in zip(claims, (weights / rows).tolist(), strict=True):
        for key, (spelling, count) in claim.categories.items():
            names[key].append(spelling)
            # Whole numbers add up alike in any order.
            totals[key] += round(1024 * count * discount)
    if len(names) > len(keys):
        remarks["Too many categories, so the rarest share a feature"].append(name)
    whole = 1024 * float(weights.sum())
    values = tuple(plurality(names[key]) for key in keys)
    return Category(name, values, tuple(min(totals[key] / whole, 1.0) for key in keys))


def _combinations(
    vetted: Sequence[Vetted], settings: DataSettings, f: int, classes: int
) -> tuple[tuple[Combination, ...], tuple[Combination, ...], bool]:
    """The combinations of groups, those that f liars could have made up, and whether more came."""
    holders = Counter(key for summary in vetted for key in summary.combinations)
    check_strata(sum(count > f for count in holders.values()), settings.sensitive, classes)
    lists = [list(summary.combinations) for summary in vetted]
    keys = admit(lists, f, _OWN_COMBINATIONS, MAX_STRATA // classes)
    if overflow := len(keys) < len(holders):
        no_group = ("",) * len(settings.sensitive)
        keys = list(dict.fromkeys([*keys[: MAX_STRATA // classes - 1], no_group]))
    if not keys:
        raise InputError("No client named a group, so no schema can be agreed.")
    names = defaultdict(list)
    for summary in vetted:
        groups = {
            (index, part): group
            for key, combination in summary.combinations.items()
            for index, (part, group) in enumerate(zip(key, combination, strict=True))
            if group is not None
        }
        for place, group in groups.items():
            names[place].append(group)
    spelt = {place: plurality(votes) for place, votes in names.items()}
    combinations = (tuple(spelt.get(place) for place in enumerate(key)) for key in keys)
    ordered = in_order(combinations, settings.sensitive)
    unconfirmed = tuple(each for each in ordered if holders[combination_key(each)] <= f)
    return ordered, unconfirmed, overflow
