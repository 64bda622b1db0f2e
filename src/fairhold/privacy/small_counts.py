"""Keeping what rests on fewer than `min_rows` rows out of summaries, totals and histograms."""

import hashlib
from dataclasses import replace

import msgspec
import numpy as np

from fairhold.arrays import Bools, Floats, Ints
from fairhold.data.sites import Sites
from fairhold.data.summaries import summarise
from fairhold.schema.summary import ColumnSummary, Summary
from fairhold.storage import pack


def summarise_discreetly(sites: Sites, min_rows: int) -> list[Summary]:
    """Each client's summary without its small strata, so that no subtraction can count them."""
    unseen = sites.held_out | in_small_cell(sites, min_rows)
    return [
        msgspec.structs.replace(
            summary, columns=[_coarse(each, summary.rows, min_rows) for each in summary.columns]
        )
        for summary in summarise(replace(sites, held_out=unseen), min_rows, discreet=True)
    ]


def in_small_cell(sites: Sites, min_rows: int) -> Bools:
    """The rows that have too few others of their client, stratum and side of the split."""
    cell = _cells(sites)
    return np.bincount(cell)[cell] < min_rows


def rows_for_people(sites: Sites, people: int) -> int:
    """The least multiple of `people` that exceeds the rows of every cell with fewer persons."""
    if all(source.draws is None for source in sites.sources):
        return people
    cell, alone = _cells(sites), 1.0 + np.arange(len(sites.client))
    tied = np.concatenate(
        [np.full(len(each), np.nan) if each.draws is None else each.draws for each in sites.sources]
    )
    persons = np.unique([cell, np.where(np.isnan(tied), alone, tied)], axis=1)[0].astype(int)
    largest = np.bincount(cell).max(where=np.bincount(persons) < people, initial=0)
    return people * (int(largest) // people + 1)


def blur_split(sites: Sites, min_rows: int, secret: bytes) -> Sites:
    """Move a secret few rows across the split of each client that has a cell to hide.

    A known share is held out, so one part's total would give the other's, and then the hidden rows.
    """
    held_out = sites.held_out.copy()
    for client in np.unique(sites.client[in_small_cell(sites, min_rows) & held_out.any()]):
        own = np.flatnonzero(sites.client == client)
        key = hashlib.sha256(secret + pack((sites.names[client], len(own)))).digest()
        random = np.random.default_rng(list(key))
        moved = round(random.normal(0, min_rows / 2))
        side = random.permutation(own[held_out[own] == (moved < 0)])
        held_out[side[1:][: abs(moved)]] = moved > 0  # one stays, so that no part is emptied
    return replace(sites, held_out=held_out)


def blend_scores(scores: Floats, offsets: Ints, min_rows: int) -> Floats:
    """Stand-ins for each cell's scores, made from means of at least `min_rows` of them.

    A cell's sorted scores are cut into runs of `min_rows` or more. Each run's mean stands at its
    middle rank, and the ranks between are interpolated. The result is sorted within each cell,
    and its count above any threshold is off by less than 9/4 · `min_rows`.
    """
    if not len(scores):
        return scores
    sizes = np.diff(offsets)
    cell = np.repeat(np.arange(len(sizes)), sizes)
    runs = np.where(sizes > 0, np.maximum(sizes // min_rows, 1), 0)
    first, place = (runs.cumsum() - runs)[cell], np.arange(len(scores))
    run = first + (place - offsets[cell]) * runs[cell] // sizes[cell]
    lengths = np.bincount(run)
    means = np.bincount(run, scores[np.lexsort((scores, cell))]) / lengths
    middles = np.bincount(run, place) / lengths
    within = place.clip(middles[first], middles[first + runs[cell] - 1])
    return np.asarray(np.interp(within, middles, means))


def _cells(sites: Sites) -> Ints:
    strata = np.concatenate([source.stratum for source in sites.sources])
    cell: Ints = sites.client.astype(np.int64) * (int(strata.max()) + 1) + strata
    return 2 * cell + sites.held_out


def _coarse(column: ColumnSummary, rows: int, step: int) -> ColumnSummary:
    """Counts in steps, or the total less them would count a rare value. "All" stays "all"."""

    def coarse(count: int) -> int:
        return count if count == rows else count - count % step

    categories = {name: coarse(count) for name, count in column.categories.items()}
    return msgspec.structs.replace(column, present=coarse(column.present), categories=categories)
