"""The ways in which a figure leaves a client, and what the server knows of their errors.

Both are exact here. `privacy` replaces them as a pair, so no task asks whether it is on.
"""

from __future__ import annotations

from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from fairhold.arrays import Array, Floats, ratio

if TYPE_CHECKING:
    from fairhold.data.cohort import Cohort
    from fairhold.federation.messages import Clients, Fields, Request

GRID = np.sinh(np.arange(-80, 81) / 16) / 4
"""The thresholds of a histogram of logits, from -18.6 to 18.6. They are finest around 0."""
DECISION = len(GRID) // 2
"""The place of 0 in the grid."""


class Release:
    """A task that lets figures out through these alone can be protected.

    `cohort` is `clients.cohort` or `clients.held_out`, and `field` names the figure in the reply.
    Each result starts with the axes clients × strata. Rows count by their weight, if they have one.
    """

    def hidden(self, clients: Clients) -> int:
        """The most rows that a cell reported as empty may hold."""
        return 0

    def people(self, clients: Clients, cohort: Cohort) -> Floats:
        """The rows in each cell, whatever their weights."""
        return cohort.counts.astype(float)

    def count(
        self, clients: Clients, cohort: Cohort, request: Request, field: str, chosen: Array
    ) -> Floats:
        """The chosen rows in each cell. A row may be chosen for one of several answers."""
        return cohort.cell_sums(cohort.weighted(chosen))

    def survival(
        self, clients: Clients, cohort: Cohort, request: Request, field: str, logits: Floats
    ) -> Floats:
        """The rows in each cell whose logit reaches each threshold of `GRID`."""
        return cohort.survival(logits, GRID)

    def means(
        self, clients: Clients, request: Request, fields: tuple[str, ...], coefficients: Floats
    ) -> Fields:
        """For each field, each cell's mean of coefficient · ∂z/∂θ over its training rows.

        A field that is named several times gets its means end to end. A row's coefficients for one
        field are no longer than the objective's `REACH`. A cell with too few rows gives zeros. A
        protected release may give a long row less weight, which must be the same in every round.
        """
        cohort = clients.cohort
        sums = clients.setup.model.gradients(
            request.parameters, cohort.features, cohort.weighted(coefficients), cohort.cell_offsets
        ).reshape(len(fields), *cohort.counts.shape, -1)
        sums *= ratio(clients.shareable, cohort.mass)[..., None]
        return by_field(fields, sums)


def by_field(fields: tuple[str, ...], vectors: Floats) -> Fields:
    """Each field's vectors, end to end."""
    own = {name: [*compress(vectors, map(name.__eq__, fields))] for name in fields}
    return {name: np.concatenate(v, axis=-1) if v[1:] else v[0] for name, v in own.items()}


class Noise:
    """How far what the clients send can be from the exact figures."""

    rounds: int | None = None
    """The most times that clients will answer a repeated task."""

    def counts(self, task: str, field: str) -> float:
        """The deviation of the Gaussian noise on a count, which is then rounded and clamped."""
        return 0.0

    def sums(self, task: str, field: str) -> Floats | float:
        """The deviation of the Gaussian noise on each coordinate of a cell's mean × its rows."""
        return 0.0

    def rows_needed(self, cells: int, target: float) -> int:
        """The rows that a group needs over so many cells, for noise not to swamp this gap."""
        return 0

    def notes(self, margin: float) -> list[str]:
        """What a result should say of it. `margin` is what the estimate adds for the noise."""
        return []
