"""How far a pipeline believes the counts of rows that clients declared."""

from dataclasses import dataclass

import numpy as np

from fairhold.aggregators.core.weights import capped
from fairhold.arrays import Floats, Ints, ratio
from fairhold.federation.server import Server
from fairhold.metrics.gaps import per_entry
from fairhold.models.base import Descent
from fairhold.settings import MIN_ROWS

POOLING_CAP = 4
"""In a robust pipeline's pooled rates, a client counts at most this many times the (f+1)-th
largest. A tighter cap would move the rates away from the population's when nobody lies."""


def within(positives: Floats, rows: Floats) -> Floats:
    """Counts of predictions, with none above the rows of its stratum."""
    return np.asarray(np.minimum(positives, per_entry(rows, positives)))


@dataclass(frozen=True)
class Census:
    """The enrolled counts, and the weights that follow from them."""

    rows: Floats
    """Clients × strata, as declared."""
    sizes: Floats
    """Each client's rows, capped if the pipeline is robust. 0 if it has too few to send vectors."""
    weights: Floats
    """Each client's share in the loss."""
    credit: Floats
    """What a client's counts are multiplied by when they are pooled: 1 unless they are huge."""
    fixed_steps: int | None = None
    """The setting `local_steps`."""

    @classmethod
    def of(cls, server: Server, robust: bool) -> "Census":
        """The census of an enrolled federation."""
        rows, f = server.roll.rows, server.tolerate if robust else 0
        declared = rows.sum(axis=1)
        sizes = capped(declared * (declared >= MIN_ROWS), f)
        weights = np.sign(sizes) if server.setup.settings.weighting == "clients" else sizes
        credit = np.minimum(1, ratio(POOLING_CAP * np.sort(declared)[-f - 1], declared))
        return cls(
            rows, sizes, ratio(weights, weights.sum()), credit, server.setup.settings.local_steps
        )

    def pooled(self, values: Floats, senders: Ints | slice = slice(None)) -> Floats:
        """The total of something that each of the senders summed over its rows."""
        return np.tensordot(self.credit[senders], values, axes=1)

    def pooled_counts(self, positives: Floats, senders: Ints) -> tuple[Floats, Floats]:
        """Each stratum's rows and each entry's predictions, over the senders."""
        rows = self.rows[senders]
        return self.pooled(rows, senders), self.pooled(within(positives, rows), senders)

    def local_steps(self, descent: Descent) -> Floats:
        """How many steps each client takes in a round."""
        if self.fixed_steps:
            return self.fixed_steps * np.sign(self.sizes)
        return descent.epochs * np.ceil(self.sizes / descent.batch_size)
