"""Sums over the rows of each stratum: all that a report is made from."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from fairhold.arrays import Bools, Floats
from fairhold.objectives.strata import BINARY, by_label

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
    """The weight of the rows that are predicted positive."""
    above: Floats
    """The weight at or above each threshold of a grid, which is the first axis. It may be empty."""
    relabelled: Floats
    """The most people who were moved to or from the other label, to hide a small count."""

    @classmethod
    def of(
        cls,
        rows: Floats,
        positives: Floats,
        weight: Floats | None = None,
        squares: Floats | None = None,
    ) -> "Counts":
        """The counts of decisions, with no histogram. No more can get a yes than there are."""
        weight, squares = (rows if each is None else each for each in (weight, squares))
        above, none = np.empty((0, *rows.shape)), np.zeros(rows.shape)
        return cls(rows, weight, squares, np.minimum(positives, weight), above, none)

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
        moved = (
            by_label(self.relabelled * (among > 0), BINARY).sum(axis=0).max()
        )  # each is in both labels
        return bool(moved <= DISTORTION * (among @ self.rows))

    def map(self, change: Callable[[Floats], Floats]) -> "Counts":
        """The same change to every array."""
        return Counts(*(change(getattr(self, field.name)) for field in fields(self)))

    def __add__(self, other: "Counts") -> "Counts":
        names = (field.name for field in fields(self))
        return Counts(*(getattr(self, name) + getattr(other, name) for name in names))

    def pooled(self, clients: Bools | slice = slice(None)) -> "Counts":
        """The sums over some clients, or all."""
        return self.map(lambda values: values[..., clients, :].sum(axis=-2))
