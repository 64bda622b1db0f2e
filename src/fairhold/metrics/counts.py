"""Sums over the rows of each stratum: all that a report is made from."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from fairhold.arrays import Bools, Floats, Ints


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

    @classmethod
    def unweighted(cls, rows: Floats, positives: Floats, above: Floats | None = None) -> "Counts":
        """The counts of rows that have no weights."""
        return cls(rows, rows, rows, positives, np.empty((0, *rows.shape)) if above is None else above)

    def map(self, change: Callable[[Floats], Floats]) -> "Counts":
        """The same change to every array."""
        return Counts(*(change(getattr(self, field.name)) for field in fields(self)))

    def __add__(self, other: "Counts") -> "Counts":
        names = (field.name for field in fields(self))
        return Counts(*(getattr(self, name) + getattr(other, name) for name in names))

    def pooled(self, clients: Bools | Ints) -> "Counts":
        """The sums over some clients."""
        return self.map(lambda values: values[..., clients, :].sum(axis=-2))
