"""Order statistics of every coordinate, by a sorting network run on a tile of them at once.

A network for single values also sorts sorted groups of values, if each exchange merges its two
groups. That keeps most of the work in registers.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from fairhold.aggregators.core.networks import merging_network, pruned, sorting_network
from fairhold.arrays import Floats, Ints, kernel
from fairhold.lanes import CACHE_LINE, aligned, exchanger, prefetch

LANES = 64
GROUP = 4
_sort_group = exchanger(sorting_network(GROUP), GROUP, LANES)
_merge_groups = exchanger(merging_network(range(2 * GROUP)), GROUP, LANES)


@lru_cache(maxsize=32)
def merges(n: int, trim: int | None) -> Ints:
    """The first rows of the groups to merge, in order to sort n values.

    Given `trim`, they only part that many lowest and highest values from the middle ones.
    """
    starts = range(0, n, GROUP)
    exchanges = sorting_network(len(starts))
    if trim is not None:
        fates = [tuple(trim <= start + i < n - trim for i in range(GROUP)) for start in starts]
        exchanges = pruned(exchanges, fates)
    return np.array(exchanges, np.int32).reshape(-1, 2) * GROUP


def central_means(
    values: Floats,
    rows: Ints,
    keep: int,
    by_distance: bool,
    limit: float,
    means: Floats,
    shares: Floats,
) -> bool:
    """Fill `means` with the mean of each coordinate's `keep` central values.

    They are the middle ones, or `by_distance` those nearest the median. Unless `shares` is empty,
    each coordinate adds 1 to it, divided among the rows that lie within the kept range.
    Returns whether every value was at most `limit` in size.
    """
    steps = merges(len(rows), None if by_distance else (len(rows) - keep) // 2)
    return _central_means(values, rows, steps, keep, by_distance, limit, means, shares)


@kernel
def _central_means(
    values: Floats,
    rows: Ints,
    steps: Ints,
    keep: int,
    by_distance: bool,
    limit: float,
    means: Floats,
    shares: Floats,
) -> bool:
    n, d = len(rows), values.shape[1]
    padded = (n + GROUP - 1) // GROUP * GROUP
    tile = aligned(padded * LANES, values.dtype).reshape(padded, LANES)
    tile[n:] = np.inf  # stays where it is
    work = aligned(3 * LANES, values.dtype).reshape(3, LANES)
    bound, fits = values.dtype.type(limit), True
    lowest = 0 if by_distance else (n - keep) // 2
    chosen = tile[lowest : lowest + keep]
    for start in range(0, d, LANES):
        lanes = min(LANES, d - start)
        if lanes == LANES:  # a constant lets the copy be unrolled
            fits &= _load(values, rows, start, LANES, bound, tile)
        else:
            fits &= _load(values, rows, start, lanes, bound, tile)
        for row in range(0, padded, GROUP):
            _sort_group(tile, row, row)
        # The processor cannot follow n streams, so ask for a later tile a row at a time.
        for i in range(n):
            for lane in range(2 * LANES, 3 * LANES, CACHE_LINE // values.itemsize):
                prefetch(values, rows[i] * d + start + lane)
            for step in range(i * len(steps) // n, (i + 1) * len(steps) // n):
                _merge_groups(tile, steps[step, 0], steps[step, 1])
        if by_distance:
            _nearest_median(tile[:n], keep, work[0])
        _mean(chosen, work[0])
        for k in range(lanes):
            means[np.uint64(start + k)] = work[0, k]
        if len(shares):
            _credit(values, rows, start, lanes, chosen, work, shares)
    return fits


@kernel
def _load(values: Floats, rows: Ints, start: int, lanes: int, bound: Any, tile: Floats) -> bool:
    fits = True
    for i in range(len(rows)):
        row = rows[i]
        for k in range(lanes):
            value = values[row, np.uint64(start + k)]
            tile[i, k] = value
            fits &= abs(value) <= bound
    return fits


@kernel
def _nearest_median(ordered: Floats, keep: int, median: Floats) -> None:
    """Move the values nearest the median to the first `keep` places.

    They are a run of `keep` sorted values, which has one from each class of places modulo `keep`.
    """
    n = len(ordered)
    _mean(ordered[(n - 1) // 2 : n // 2 + 1], median)
    for place in range(keep, n):
        best = place % keep
        for k in range(LANES):
            a, b = ordered[best, k], ordered[place, k]
            ordered[best, k] = b if b - median[k] < median[k] - a else a


@kernel
def _mean(chosen: Floats, mean: Floats) -> None:
    factor = mean.dtype.type(1 / len(chosen))
    for k in range(LANES):
        mean[k] = 0
    for i in range(len(chosen)):
        for k in range(LANES):
            mean[k] += factor * chosen[i, k]


@kernel
def _credit(
    values: Floats, rows: Ints, start: int, lanes: int, chosen: Floats, work: Floats, shares: Floats
) -> None:
    low, high, count = work[0], work[1], work[2]
    for k in range(lanes):
        low[k], high[k], count[k] = np.inf, -np.inf, 0
    for i in range(len(chosen)):
        for k in range(lanes):
            low[k], high[k] = min(low[k], chosen[i, k]), max(high[k], chosen[i, k])
    for i in range(len(rows)):
        row = values[rows[i], start:]
        for k in range(lanes):
            count[k] += 1 if (low[k] <= row[k]) & (row[k] <= high[k]) else 0
    for i in range(len(rows)):
        row, share = values[rows[i], start:], 0.0
        for k in range(lanes):
            share += 1 / count[k] if (low[k] <= row[k]) & (row[k] <= high[k]) else 0
        shares[i] += share
