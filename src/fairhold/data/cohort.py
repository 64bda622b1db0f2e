"""Encoded rows, by the client that holds them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fairhold.arrays import Array, Floats, Ints
from fairhold.objectives.strata import BINARY, label_of
from fairhold.schema.features import Features


@dataclass(frozen=True)
class Cohort:
    """The rows of one or more clients, sorted by client and then by stratum.

    A *cell* is one client's rows of one stratum.
    """

    features: Features
    counts: NDArray[np.int64]
    """Rows in each cell: clients × strata."""
    names: tuple[str, ...]
    weights: Floats | None = None
    """Each row's weight, if rows have any."""
    classes: int = BINARY

    @classmethod
    def gather(
        cls,
        features: Features,
        client: Ints,
        stratum: Ints,
        names: tuple[str, ...],
        strata: int,
        weights: Floats | None = None,
        classes: int = BINARY,
    ) -> Self:
        """Sort rows into cells, keeping their order within each."""
        cell = client.astype(np.int64) * strata + stratum
        cells = len(names) * strata
        # A narrow type lets NumPy use radix sort.
        order = np.argsort(cell.astype(np.min_scalar_type(cells)), kind="stable")
        counts = np.bincount(cell, minlength=cells).reshape(len(names), strata)
        weights = None if weights is None else weights[order]
        return cls(features.take(order), counts, names, weights, classes)

    def with_rows(
        self, rows: Ints, client: Ints, stratum: Ints, names: tuple[str, ...] | None = None
    ) -> Self:
        """A cohort of these of its rows, each given to a client and a stratum."""
        features, strata = self.features.take(rows), self.counts.shape[1]
        weights = None if self.weights is None else self.weights[rows]
        names = names or self.names
        return self.gather(features, client, stratum, names, strata, weights, self.classes)

    @cached_property
    def cell_offsets(self) -> NDArray[np.int64]:
        """Where each cell starts, and where the last one ends."""
        return np.concatenate([[0], self.counts.cumsum()])

    @cached_property
    def client_offsets(self) -> NDArray[np.int64]:
        """Where each client starts, and where the last one ends."""
        return self.cell_offsets[:: self.counts.shape[1]].copy()

    @cached_property
    def client(self) -> Ints:
        """Each row's client."""
        return self.per_row(np.arange(len(self.names), dtype=np.int32)[:, None])

    @cached_property
    def stratum(self) -> Ints:
        """Each row's stratum."""
        return self.per_row(np.arange(self.counts.shape[1], dtype=np.int32))

    @cached_property
    def labels(self) -> NDArray[np.float32]:
        """Each row's label, as the index of its class."""
        labels = label_of(np.arange(self.counts.shape[1]), self.classes)
        return self.per_row(labels.astype(np.float32))

    @cached_property
    def mass(self) -> Floats:
        """The total weight of each cell's rows: their count, if rows have no weights."""
        return self.counts.astype(float) if self.weights is None else self.cell_sums(self.weights)

    def weighted(self, per_row: Array) -> Array:
        """A value of each row, along the last axis, times the row's weight."""
        return per_row if self.weights is None else per_row * self.weights

    def survival(self, scores: Floats, thresholds: Floats) -> Floats:
        """The weight of each cell's rows that reach each of the ascending thresholds."""
        bins = len(thresholds) + 1
        place = self.per_row(bins * np.arange(self.counts.size).reshape(self.counts.shape))
        place += thresholds.searchsorted(np.nan_to_num(scores, nan=-np.inf), side="right")
        held = np.bincount(place, self.weights, self.counts.size * bins).astype(float)
        reaching = held.reshape(*self.counts.shape, bins)[..., :0:-1].cumsum(axis=-1)[..., ::-1]
        # Weights were added in another order than for `mass`.
        return np.asarray(np.minimum(reaching, self.mass[..., None]))

    def per_row(self, per_cell: Array) -> Array:
        """Repeat a value of each cell (or anything that broadcasts to cells) for its rows."""
        return np.repeat(np.broadcast_to(per_cell, self.counts.shape), self.counts.ravel())

    def cell_sums(self, per_row: Array) -> Floats:
        """Add up a value of each row within each cell. Answers × rows gives clients × entries."""
        sums = np.zeros((self.counts.size, *per_row.shape[:-1]))
        held = np.flatnonzero(self.counts)
        sums[held] = np.add.reduceat(per_row, self.cell_offsets[held], -1, np.float64).T
        return sums.reshape(len(self.counts), -1)

    def select(self, clients: Ints) -> "Cohort":
        """The cohort of the given clients, which must be in ascending order."""
        rows = np.flatnonzero(np.isin(self.client, clients))
        names = tuple(self.names[client] for client in clients)
        weights = None if self.weights is None else self.weights[rows]
        return Cohort(self.features.take(rows), self.counts[clients], names, weights, self.classes)
