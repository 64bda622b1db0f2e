"""Sums over the rows of each stratum: all that a report is made from."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from fairhold.arrays import Bools, Floats
from fairhold.metrics.gaps import classes_of, per_entry
from fairhold.objectives.strata import BINARY, Strata, by_label

DISTORTION = 0.05
"""A figure is withheld if more than this share of its people may be under the wrong label."""


@dataclass(frozen=True)
class Counts:
    """Each array has an axis of strata, perhaps after one of clients.

    Without row weights, `weight` and `squares` both equal `rows`.
    """

    rows: Floats
    weight: Floats
    squares: Floats
    """The sum of squared weights."""
    positives: Floats
    """The weight of the rows that get each counted answer. This alone is by entry."""
    above: Floats
    """The weight at or above each threshold of a grid, which is the first axis. It may be empty."""
    relabelled: Floats
    """The most people who were moved to or from another label, to hide a small count."""
    regained: float = 0.0
    """What to add to the weight of right answers, to undo most of those moves' effect on it."""

    @classmethod
    def of(
        cls,
        rows: Floats,
        positives: Floats,
        weight: Floats | None = None,
        squares: Floats | None = None,
    ) -> "Counts":
        """The counts of decisions, with no histogram. No more can get an answer than exist."""
        weight, squares = (rows if each is None else each for each in (weight, squares))
        above, none = np.empty((0, *rows.shape)), np.zeros(rows.shape)
        positives = np.minimum(positives, per_entry(weight, positives))
        return cls(rows, weight, squares, positives, above, none)

    @property
    def classes(self) -> int:
        """The number of classes."""
        return classes_of(self.rows, self.positives)

    def against_rest(self, strata: Strata) -> list["Counts"]:
        """For each counted answer, the counts of two classes: its own, and all the others."""
        if self.classes == BINARY:
            return [self]
        by_stratum = (self.rows, self.weight, self.squares)
        rows, weight, squares = (strata.against_rest(strata.per_entry(each)) for each in by_stratum)
        moved = np.swapaxes(strata.by_label(self.relabelled), -1, -2).repeat(BINARY, axis=-1)
        whole = Counts.of(rows, strata.against_rest(self.positives), weight, squares)
        whole = replace(whole, relabelled=moved)
        return [whole.map(partial(np.take, indices=each, axis=-2)) for each in strata.answers]

    def with_histogram(self, above: Floats, decision: int | None = None) -> "Counts":
        """With a site's histogram, whose thresholds are its last axis.

        It may be blurred or false, so it is made to fall, and to agree with `positives` at the
        threshold of the `decision`.
        """
        above = np.minimum.accumulate(np.minimum(np.moveaxis(above, -1, 0), self.weight))
        if decision is not None:
            above[: decision + 1] = np.maximum(above[: decision + 1], self.positives)
            above[decision:] = np.minimum(above[decision:], self.positives)
        return replace(self, above=above)

    def decisions(self) -> "Counts":
        """Without the histogram."""
        return replace(self, above=self.above[:0])

    def labels_hold(self, among: Floats) -> bool:
        """Whether hiding small counts can have moved a share of these rows only a little."""
        ends = by_label(self.relabelled * (among > 0), self.classes).sum(axis=0)
        moved = max(ends.max(), ends.sum() / 2)  # each is in two labels
        return bool(moved <= DISTORTION * (among @ self.rows))

    def map(self, change: Callable[[Floats], Floats]) -> "Counts":
        """The same change to every array. It must act on the last axes, and keep the first."""
        answers = self.positives.reshape(*self.rows.shape, -1)
        changed = np.moveaxis(change(np.moveaxis(answers, -1, 0)), 0, -1)
        rows, weight, squares = map(change, (self.rows, self.weight, self.squares))
        positives = changed.reshape(*changed.shape[:-2], -1)
        return Counts(rows, weight, squares, positives, change(self.above), change(self.relabelled))

    def __add__(self, other: "Counts") -> "Counts":
        names = (field.name for field in fields(self))
        return Counts(*(getattr(self, name) + getattr(other, name) for name in names))

    def pooled(self, clients: Bools | slice = slice(None)) -> "Counts":
        """The sums over some clients, or all."""
        return self.map(lambda values: values[..., clients, :].sum(axis=-2))
