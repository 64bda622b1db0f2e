"""Rates, gaps and accuracy from counts. NaN is undefined.

`rows` is by stratum, and `positives` and `members` are by entry (see `objectives.strata`).
"""

from collections.abc import Iterable

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.objectives.strata import BINARY, by_label, label_of


def classes_of(rows: Floats, entries: Floats) -> int:
    """The number of classes, which the number of entries in a stratum tells."""
    return max(entries.shape[-1] // rows.shape[-1], BINARY)


def per_entry(rows: Floats, entries: Floats) -> Floats:
    """Repeat each of the last axis's values for all of the entries that it spans."""
    return np.repeat(rows, entries.shape[-1] // rows.shape[-1], axis=-1)


def rates(rows: Floats, positives: Floats, members: Floats) -> Floats:
    """Each group's share of predicted positives. Leading axes, such as clients, are kept."""
    return ratio(positives @ members.T, per_entry(rows, members) @ members.T, np.nan)


def present(rows: Floats, members: Floats) -> Floats:
    """The part of a comparison whose groups have rows, of any label."""
    held = by_label(rows, classes_of(rows, members)).sum(axis=-1)
    result: Floats = members[members @ per_entry(held, members) > 0]
    return result


def largest_gap(rows: Floats, positives: Floats, comparisons: Iterable[Floats]) -> float:
    """The highest group's rate less the lowest's, in the comparison where that is largest.

    It is undefined if fewer than two groups have rows, or if one has none of the label compared.
    """
    compared = [rates(rows, positives, present(rows, members)) for members in comparisons]
    return float(np.max([np.ptp(each) if len(each) > 1 else np.nan for each in compared]))


def spread(values: Floats) -> Floats:
    """The highest less the lowest along the last axis, NaN aside. NaN if fewer than two remain."""
    extent = np.fmax.reduce(values, axis=-1) - np.fmin.reduce(values, axis=-1)
    return np.where((~np.isnan(values)).sum(axis=-1) > 1, extent, np.nan)


def measurable_gaps(rows: Floats, positives: Floats, comparisons: Iterable[Floats]) -> Floats:
    """Each comparison's gap among the groups that have a rate, or 0. Leading axes are kept.

    This is for steering a method. What is reported is `largest_gap`, which leaves out no group.
    """
    gaps = [spread(rates(rows, positives, members)) for members in comparisons]
    return np.nan_to_num(np.stack(gaps, axis=-1))


def correct(rows: Floats, positives: Floats) -> Floats:
    """Each stratum's rows that are predicted right."""
    classes, strata = classes_of(rows, positives), np.arange(rows.shape[-1])
    if classes == BINARY:
        return np.where(label_of(strata, BINARY), positives, rows - positives)
    return positives[..., classes * strata + label_of(strata, classes)]


def accuracies(rows: Floats, positives: Floats) -> Floats:
    """The share of rows that are predicted right. Leading axes, such as clients, are kept."""
    return ratio(correct(rows, positives).sum(axis=-1), rows.sum(axis=-1), np.nan)


def accuracy(rows: Floats, positives: Floats) -> float:
    """The same of one table of counts."""
    return float(accuracies(rows, positives))


def majority_accuracy(rows: Floats, classes: int) -> float:
    """The accuracy of always predicting the commonest label."""
    return float(ratio(by_label(rows, classes).sum(axis=0).max(), rows.sum(), np.nan))


def defined(value: float) -> float | None:
    """The value as JSON holds it: `None` in place of NaN."""
    return None if np.isnan(value) else float(value)
