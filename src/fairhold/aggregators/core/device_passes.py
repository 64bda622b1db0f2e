"""The passes of `passes` and `sorting` in plain torch calls, for tensors on any device.

They take a block of columns at a time, and only figures for each client reach the host. Products
are taken in place or in float64, where autocast leaves them alone.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fairhold.arrays import Bools, Floats, Ints

BLOCK_VALUES = 2**24
"""Enough to keep a GPU busy, and 64 MiB in float32."""


def block_width(rows: int) -> int:
    """The columns in a block of so many rows."""
    return max(1, BLOCK_VALUES // rows)


def rows_within(values: Tensor, limit: float) -> Bools:
    """Which rows hold only numbers of at most `limit` in size. NaN is not one."""
    sizes = torch.maximum(values.amax(1), -values.amin(1))
    return np.asarray(sizes.double().numpy(force=True) <= limit)


def add_rows(
    values: Tensor, rows: Ints, factors: Floats, rest: float, total: Tensor, squares: Floats
) -> None:
    """Set `total` to rest·total + Σ factors[i]·values[rows[i]]. What is times 0 is not read.

    Unless `squares` is empty, add each row's squared distance from the result to it.
    """
    if len(used := np.flatnonzero(factors)):
        scales = values.new_tensor(factors[used])
        for columns, block in _blocks(values, rows[used]):
            total[columns].addmv_(block.T, scales, beta=rest)
    elif rest:
        total.mul_(rest)
    else:
        total.zero_()
    if len(squares):
        sums = values.new_zeros(len(rows), dtype=torch.float64)
        for columns, block in _blocks(values, rows):
            sums += torch.linalg.vector_norm(block - total[columns].double(), dim=1).square()
        squares += sums.numpy(force=True)


def mix_rows(factors: Floats, rows: Tensor) -> Tensor:
    """factors @ rows."""
    mixed = rows.new_empty(len(factors), rows.shape[1])
    return torch.mm(rows.new_tensor(factors), rows, out=mixed)


def pairwise_squares(values: Tensor, rows: Ints) -> Floats:
    """The squared distance between every two rows."""
    squares = values.new_zeros(len(rows), len(rows), dtype=torch.float64)
    for _, block in _blocks(values, rows):
        if values.dtype is torch.float64:
            mode = "donot_use_mm_for_euclid_dist"
            squares += torch.cdist(block, block, compute_mode=mode).square()
        else:
            # Products of float32 are exact in float64, so less cancels than the input has lost.
            wide = block.double()
            gram = wide @ wide.T
            half = gram.diagonal() - gram
            squares += (half + half.T).clamp(min=0)
    return squares.numpy(force=True)


def central_means(
    values: Tensor,
    rows: Ints,
    keep: int,
    by_distance: bool,
    limit: float,
    means: Tensor,
    shares: Floats,
) -> bool:
    """As `sorting.central_means`, on any device."""
    n = len(rows)
    credit = values.new_zeros(n, dtype=torch.float64)
    largest = values.new_zeros(())
    for columns, block in _blocks(values, rows):
        ordered = block.sort(dim=0).values  # NaN comes last
        largest = largest.maximum(ordered[-1].max()).maximum(-ordered[0].min())
        if by_distance:
            median = ordered[(n - 1) // 2] / 2 + ordered[n // 2] / 2
            first = (ordered[keep:] - median < median - ordered[: n - keep]).sum(0)
            chosen = ordered.gather(0, first + torch.arange(keep, device=values.device)[:, None])
        else:
            chosen = ordered[(n - keep) // 2 : (n + keep) // 2]
        means[columns] = (chosen / keep).sum(0)
        if len(shares):
            inside = ((chosen[0] <= block) & (block <= chosen[-1])).double()
            credit += inside @ inside.sum(0).reciprocal()
    if len(shares):
        shares += credit.numpy(force=True)
    return largest.item() <= limit


def _blocks(values: Tensor, rows: Ints) -> Iterator[tuple[slice, Tensor]]:
    everyone = np.array_equal(rows, np.arange(len(values)))
    places = slice(None) if everyone else torch.tensor(rows, device=values.device)
    width = block_width(len(rows))
    for start in range(0, values.shape[1], width):
        columns = slice(start, start + width)
        yield columns, values[places, columns]
