"""Compiled passes over the chosen `rows` of an n × d array, a cache-sized block at a time.

Distances are sums of squared differences, never ‖a‖² + ‖b‖² − 2a·b, which cancels when updates
are close. A block is summed in the array's own precision, and again in float64 if that
overflowed. So a result that is still not finite means that the input was not.
"""

from typing import Any

import numpy as np

from fairhold.aggregators.core.sorting import central_means as central_means
from fairhold.arrays import Bools, Floats, Ints, kernel
from fairhold.lanes import aligned

BLOCK = 2048
PAIR_BLOCK = 1024
Four = tuple[Any, Any, Any, Any]


def block_width(rows: int) -> int:
    """The columns in a block that is worked on outside a kernel."""
    return PAIR_BLOCK


def mix_rows(factors: Floats, rows: Floats) -> Floats:
    """factors @ rows."""
    return factors.astype(rows.dtype) @ rows


@kernel
def rows_within(values: Floats, limit: float) -> Bools:
    """Which rows hold only numbers of at most `limit` in size. NaN is not one."""
    within = np.empty(len(values), np.bool_)
    for i in range(len(values)):
        row, fits = values[i], True
        for k in range(len(row)):
            fits &= abs(row[k]) <= limit
        within[i] = fits
    return within


@kernel
def add_rows(
    values: Floats, rows: Ints, factors: Floats, rest: float, total: Floats, squares: Floats
) -> None:
    """Set `total` to rest·total + Σ factors[i]·values[rows[i]]. What is times 0 is not read.

    Unless `squares` is empty, add each row's squared distance from the result to it.
    """
    # Rows are added four at a time, so the last is repeated with a factor of 0.
    used, scales, count = np.empty(len(rows) + 3, np.intp), np.zeros(len(rows) + 3, total.dtype), 0
    for i in range(len(factors)):
        if factors[i]:
            used[count : count + 4], scales[count] = rows[i], factors[i]
            count += 1
    for start in range(0, len(total), BLOCK):
        stop = start + BLOCK
        part = total[start:stop]
        if rest == 0 and not count:
            part.fill(0)
        elif rest != 0 and rest != 1:
            for k in range(len(part)):
                part[k] *= rest
        for i in range(0, count, 4):
            a, b = values[used[i], start:stop], values[used[i + 1], start:stop]
            c, d = values[used[i + 2], start:stop], values[used[i + 3], start:stop]
            fa, fb, fc, fd = scales[i], scales[i + 1], scales[i + 2], scales[i + 3]
            if i == 0 and rest == 0:
                for k in range(len(part)):
                    part[k] = fa * a[k] + fb * b[k] + fc * c[k] + fd * d[k]
            else:
                for k in range(len(part)):
                    part[k] += fa * a[k] + fb * b[k] + fc * c[k] + fd * d[k]
        for i in range(len(squares)):
            squares[i] += _square_distance(values[rows[i], start:stop], part)


@kernel
def pairwise_squares(values: Floats, rows: Ints) -> Floats:
    """The squared distance between every two rows."""
    n, d = len(rows), values.shape[1]
    padded = (n + 3) // 4 * 4
    squares = np.zeros((padded, padded))
    stride = (min(d, PAIR_BLOCK) + 15) // 16 * 16 + 16  # keeps rows on different cache sets
    block = aligned(padded * stride, values.dtype).reshape(padded, stride)
    for start in range(0, d, PAIR_BLOCK):
        width = min(PAIR_BLOCK, d - start)
        for i in range(n):
            source, target = values[rows[i], start:], block[i]
            for k in range(width):
                target[k] = source[k]
        for i in range(0, padded, 4):
            for j in range(i, padded, 4):
                _add_tile(block, i, j, width, squares)
    result = np.empty((n, n))
    for i in range(n):
        for j in range(i, n):
            result[i, j] = result[j, i] = squares[i, j]
    return result


@kernel
def _add_tile(block: Floats, i: int, j: int, width: int, squares: Floats) -> None:
    """Four rows against four, so that sixteen sums stay in registers."""
    zero = block.dtype.type(0)
    s0 = s1 = s2 = s3 = (zero, zero, zero, zero)
    for k in range(width):
        others = (block[j, k], block[j + 1, k], block[j + 2, k], block[j + 3, k])
        s0 = _add_squares(s0, block[i, k], others)
        s1 = _add_squares(s1, block[i + 1, k], others)
        s2 = _add_squares(s2, block[i + 2, k], others)
        s3 = _add_squares(s3, block[i + 3, k], others)
    sums = s0 + s1 + s2 + s3
    for cell in range(16):
        p, q, square = i + cell // 4, j + cell % 4, float(sums[cell])
        if square == np.inf:
            square = _wide_square_distance(block[p, :width], block[q, :width])
        squares[p, q] += square


@kernel
def _add_squares(sums: Four, value: float, others: Four) -> Four:
    a, b, c, d = value - others[0], value - others[1], value - others[2], value - others[3]
    return sums[0] + a * a, sums[1] + b * b, sums[2] + c * c, sums[3] + d * d


@kernel
def _square_distance(a: Floats, b: Floats) -> float:
    total = a.dtype.type(0)
    for k in range(len(a)):
        difference = a[k] - b[k]
        total += difference * difference
    return _wide_square_distance(a, b) if total == np.inf else float(total)


@kernel
def _wide_square_distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for k in range(len(a)):
        difference = np.float64(a[k]) - np.float64(b[k])
        total += difference * difference
    return total
