"""MDA, minimum-diameter averaging (El Mhamdi, Guerraoui and Rouault 2018)."""

import numpy as np

from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule
from fairhold.arrays import Bools, Floats, Ints, kernel
from fairhold.errors import InputError

MOST_BYZANTINE = 24


def _check_cost(n: int, f: int) -> None:
    if f > MOST_BYZANTINE:
        raise InputError(
            f"mda tolerates at most {MOST_BYZANTINE} Byzantine clients, not {f}: "
            "each one more doubles its search. multi-krum has no such limit."
        )


@rule("mda", check_cost=_check_cost)
def mda(updates: Matrix, f: int) -> Blend:
    """The mean of the n − f updates whose largest distance from one another is least.

    Needs n > 2f, and f ≤ 24. The search is exact, and tries at most 2^f sets rather than all.
    Sets of one diameter are common: we keep the one that leaves out the most remote updates.
    """
    squares = updates.square_distances()
    first, second = np.triu_indices(len(updates), 1)
    order = np.argsort(-squares[first, second], kind="stable")
    remoteness = np.median(squares, axis=1)
    removed = _best_removal(first[order], second[order], squares, remoteness, f)
    return updates.mean(np.flatnonzero(~removed))


@kernel
def _best_removal(first: Ints, second: Ints, squares: Floats, remoteness: Floats, f: int) -> Bools:
    """A set gets narrower only by losing an end of its longest pair, so try both, f deep."""
    n = len(squares)
    removed, best = np.zeros(n, np.bool_), np.zeros(n, np.bool_)
    pinned = np.zeros(n, np.int64)  # sets without a pinned update have been tried already
    pair, tried = np.zeros(f + 1, np.int64), np.zeros(f + 1, np.int64)
    least, depth = (np.inf, 0.0), 0
    while depth >= 0 and f:
        at = pair[depth]
        if not tried[depth]:
            while removed[first[at]] or removed[second[at]]:
                at += 1
            pair[depth] = at
        a, b = first[at], second[at]
        if depth == f:
            if squares[a, b] <= least[0]:
                score = (squares[a, b], -float(np.sum(remoteness * removed)))
                if score < least:
                    least, best = score, removed.copy()
            depth -= 1
            continue
        tried[depth] += 1
        if tried[depth] == 3:
            removed[b] = False
            pinned[a] -= 1
            depth -= 1
            continue
        if tried[depth] == 2:
            removed[a] = False
            pinned[a] += 1
        end = a if tried[depth] == 1 else b
        if not pinned[end]:
            removed[end] = True
            depth += 1
            pair[depth], tried[depth] = at, 0
    return best
