"""Each client's summary of its own rows."""

from collections.abc import Iterator
from itertools import compress, pairwise

import numpy as np
from msgspec.structs import replace

from fairhold.arrays import Floats, Ints, ratio
from fairhold.data.sites import Sites
from fairhold.data.source import Source
from fairhold.data.values import common_values
from fairhold.objectives.strata import BINARY
from fairhold.schema.groups import Combination
from fairhold.schema.summary import ColumnSummary, Summary
from fairhold.settings import MIN_ROWS
from fairhold.tables.cells import Cells
from fairhold.tables.kinds import Kind, keeps_raw_numbers
from fairhold.tables.limits import MAX_FEATURES, MAX_NAME
from fairhold.tables.missing import likely_codes


def summarise(sites: Sites, min_rows: int = MIN_ROWS, *, discreet: bool = False) -> list[Summary]:
    """Each client's summary. No category or statistic in it rests on fewer than `min_rows`.

    Clients that were dealt one table's rows know its classes. A `discreet` one goes by its own
    rows alone, and does not tell whether it has a rare class.
    """
    summaries: list[Summary] = []
    for source, rows in sites.parts():
        client = sites.client[rows] - len(summaries)
        clients = int(client.max()) + 1
        # Held-out rows go to one more client, whose figures are thrown away.
        owner = np.where(sites.held_out[rows], clients, client).astype(np.intp)
        sizes = np.bincount(owner, minlength=clients + 1)
        columns = [
            [ColumnSummary(cells.name, kind)] * clients
            if kind == "number" and keeps_raw_numbers(sites.settings, cells.name)
            else _categories(cells, owner, clients, min_rows)
            if kind == "category"
            else _quantities(cells, kind, owner, sizes, min_rows)
            for cells, kind in source.features
        ]
        label = source.columns[sites.settings.label or ""].name
        classes = _classes(sites, source, owner, clients, min_rows, discreet)
        values = (
            common_values(source, client, sites.held_out[rows], sites.settings, min_rows)
            if sites.own_rows
            else None
        )
        for index, combinations in enumerate(_combinations(source, client, clients)):
            own = [column[index] for column in columns]
            if sum(len(column.categories) for column in own) > MAX_FEATURES:
                widest = max(own, key=lambda column: len(column.categories))
                raise source.columns[widest.name].error(
                    f"has {len(widest.categories):,} categories, and the limit for all columns "
                    f"together is {MAX_FEATURES:,}. Merge some, or leave it out with --drop."
                )
            summary = Summary(int(sizes[index]), own, combinations, label, classes[index])
            if values:
                summary = replace(summary, client=sites.names[len(summaries)], values=values[index])
            summaries.append(summary)
    return summaries


def _classes(
    sites: Sites, source: Source, owner: Ints, clients: int, min_rows: int, discreet: bool
) -> list[tuple[str | None, ...]]:
    """For each of a table's clients, `Summary.classes`."""
    classes, dealt = source.classes, not sites.own_rows and not discreet
    if not sites.settings.multiclass or (dealt and len(classes) == BINARY):
        return [classes] * clients
    counts = np.bincount(
        owner * len(classes) + source.labels, minlength=(clients + 1) * len(classes)
    )
    counts = counts.reshape(clients + 1, -1)
    counts = np.tile(counts.sum(axis=0), (clients, 1)) if dealt else counts[:-1]
    return [
        (
            *compress(classes, rows >= min_rows),
            *[None] * (not discreet and _has_rare(rows, min_rows)),
        )
        for rows in counts
    ]


def _has_rare(rows: Ints, min_rows: int) -> bool:
    return bool(rows[rows < min_rows].any())


def _combinations(source: Source, client: Ints, clients: int) -> Iterator[list[Combination]]:
    combinations = source.membership.combinations
    cell = client * len(combinations) + source.membership.of_row
    for rows in np.bincount(cell, minlength=clients * len(combinations)).reshape(clients, -1):
        order = np.argsort(-rows, kind="stable")[: np.count_nonzero(rows)]
        yield [combinations[index] for index in order.tolist()]


def _quantities(
    cells: Cells, kind: Kind, owner: Ints, sizes: Ints, min_rows: int
) -> list[ColumnSummary]:
    values = cells.days() if kind == "date" else cells.numbers()
    present = sizes
    held = {
        code: np.bincount(owner[values == code], minlength=len(sizes)) >= min_rows
        for code in (likely_codes(values) if kind == "number" else ())
    }
    # A code that no client may name cannot reach the schema, so it stays a number.
    if codes := [code for code, enough in held.items() if enough[:-1].any()]:
        values = np.where(np.isin(values, codes), np.nan, values)
    if (missing := np.isnan(values)).any():
        values, owner = values[~missing], owner[~missing]
        present = np.bincount(owner, minlength=len(sizes))
    mean = ratio(np.bincount(owner, values, len(sizes)), present)
    squares = np.square(values - mean.take(owner))
    deviation = np.sqrt(ratio(np.bincount(owner, squares, len(sizes)), present))
    figures = zip(present[:-1].tolist(), *_rounded(mean[:-1], deviation[:-1]), strict=True)
    return [
        ColumnSummary(
            cells.name,
            kind,
            rows,
            centre if rows >= min_rows else None,
            spread if rows >= min_rows else None,
            codes=tuple(code for code in codes if held[code][client]),
        )
        for client, (rows, centre, spread) in enumerate(figures)
    ]


def _rounded(mean: Floats, deviation: Floats) -> tuple[list[float], list[float]]:
    """Keep two digits of the spread: exact moments, less a later message's, could reveal a row."""
    spread = np.maximum(deviation, np.maximum(1e-9 * np.abs(mean), 1e-100))
    places = (1 - np.floor(np.log10(spread))).astype(int).tolist()
    return list(map(round, mean.tolist(), places)), list(map(round, deviation.tolist(), places))


def _categories(cells: Cells, owner: Ints, clients: int, min_rows: int) -> list[ColumnSummary]:
    distinct = cells.distinct
    keys = sorted(key for key, text in distinct.values.items() if len(text) <= MAX_NAME)
    place = {key: index for index, key in enumerate(keys)}
    width = len(keys) + 1
    cell = owner * width
    cell += distinct.per_row(np.array([place.get(key, len(keys)) for key in distinct.keys]))
    if clients * width <= 4 * len(cell):
        counts = np.bincount(cell)
        held = np.flatnonzero(counts)
        counts = counts[held]
    else:
        held, counts = np.unique(cell, return_counts=True)
    named = (counts >= min_rows) & (held % width < len(keys))
    held, rows = held[named], counts[named].tolist()
    names = np.array([distinct.values[key] for key in keys], object)[held % width].tolist()
    ends = np.searchsorted(held, width * np.arange(clients + 1)).tolist()
    return [
        ColumnSummary(
            cells.name, "category", categories=dict(zip(names[a:b], rows[a:b], strict=True))
        )
        for a, b in pairwise(ends)
    ]
