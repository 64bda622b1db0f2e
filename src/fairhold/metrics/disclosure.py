"""Keep counts of a few people out of what is published.

A count that is merely blanked follows from the totals round it. So the table itself is changed,
and every published figure is then made from a table that has no small count.
"""

from dataclasses import replace

import numpy as np

from fairhold.arrays import Array, Bools, Floats, ratio
from fairhold.metrics.counts import DISTORTION, Counts
from fairhold.metrics.gaps import correct
from fairhold.objectives.strata import BINARY, Strata, combination_of, relabelled, stratum_of
from fairhold.settings import MIN_ROWS

MERGED = (
    f"No count of fewer than {MIN_ROWS} people is published. Where a group has so few with one "
    "outcome, they are counted with its commonest one, and a whole group of so few is counted "
    "with the largest. So accuracy and error rates can be off by those few people, and a figure "
    f"is withheld if they could be over {DISTORTION:.0%} of its people. The verdict and its bounds "
    "use the counts as they came."
)


def few(rows: int) -> bool:
    """Whether a count is too small to publish."""
    return 0 < rows < MIN_ROWS


def small(rows: Array) -> Bools:
    """The same of each count in a table."""
    return (rows > 0) & (rows < MIN_ROWS)


def shows_small_count(rows: Floats, strata: Strata) -> bool:
    """Whether some group, or the rows in no group, has only a few rows of one label."""
    if not strata.attributes:
        return bool(small(rows).any())
    labels = np.eye(strata.classes)[strata.labels]
    return any(
        small((np.vstack([each.members, each.group_of_stratum < 0]) * rows) @ labels).any()
        for each in strata.attributes
    )


def publishable(counts: Counts, strata: Strata) -> Counts:
    """Pooled counts with each small stratum merged into another, if a report would show one.

    It joins the commonest label of its own groups, which leaves their rates of each answer exact.
    Where that is still too few, they join the largest stratum.
    """
    if not shows_small_count(counts.rows, strata):
        return counts
    rows, index = strata.by_label(counts.rows), np.arange(len(strata))
    combination = combination_of(index, strata.classes)
    commoner = stratum_of(combination, rows.argmax(axis=1)[combination], strata.classes)
    place = np.where(small(counts.rows), commoner, index)
    merged = np.bincount(place, counts.rows, len(strata))
    place = np.where(small(merged)[place], merged.argmax(), place)
    moves = np.eye(len(strata))[place] * (counts.rows.sum() >= MIN_ROWS)
    moved = (MIN_ROWS - 1.0) * (small(counts.rows) & (strata.labels[place] != strata.labels))
    # Their new label need not tell their old one, which is then marked where they now are.
    left = index if strata.classes == BINARY else relabelled(place, strata.labels, strata.classes)
    marks = np.bincount(left, moved, len(strata)) + moved @ moves
    shown = replace(counts.map(lambda values: values @ moves), relabelled=marks)
    return shown if strata.classes == BINARY else replace(shown, regained=_regained(counts, shown))


def _regained(exact: Counts, shown: Counts) -> float:
    """The right answers that merging made wrong, in whole lots that are not small.

    Many classes make many small strata, which together would pull accuracy down.
    """
    before, after = (correct(each.weight, each.positives).sum() for each in (exact, shown))
    lot = MIN_ROWS * ratio(shown.weight.sum(), shown.rows.sum())
    return float(lot * np.trunc(ratio(before - after, lot)))


def withheld_clients(rows: Floats, pooled: Bools) -> Bools:
    """The clients whose counts by stratum must not be published beside the sum over `pooled`.

    These are the clients with a small stratum, and as many more as it takes for the difference
    between that sum and the published clients to have none.
    """
    withheld = np.asarray(small(rows).any(axis=1))
    while (exposed := small(rows[withheld & pooled].sum(axis=0))).any():
        cover = np.flatnonzero(pooled & ~withheld & rows[:, exposed].any(axis=1))
        if not len(cover):
            return withheld | pooled
        withheld[cover[rows[cover].sum(axis=1).argmin()]] = True
    return withheld
