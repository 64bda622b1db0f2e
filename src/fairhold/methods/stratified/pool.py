"""One round's reports, each as far as it is believed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.federation.server import Server
from fairhold.methods.stratified import limit
from fairhold.methods.stratified.check import Report
from fairhold.methods.stratified.tasks import REPORT
from fairhold.metrics.sets import Sets
from fairhold.objectives.strata import by_label

LARGEST = 4.0
"""In the loss, no client is larger than this multiple of the (f + 1)-th largest."""


@dataclass(frozen=True)
class Pool:
    """Weights on the clients' cells."""

    weights: Floats
    """Each client's weight in the model."""
    reversed: Bools
    """The clients whose labels seem to be the wrong way round."""
    own: Floats
    """The share of each cell's vectors that is its own, and not its stratum's mean."""
    within: Floats
    """Each cell's share in its stratum's mean."""
    cells: Floats
    """Each cell's rows, as far as its counts are believed."""

    def mean(self, values: Floats) -> Floats:
        """Each stratum's mean vector."""
        return np.asarray((self.within.T[:, None] @ values.swapaxes(0, 1))[:, 0])

    def spread(self, weights: Floats) -> Floats:
        """From weights on the cells' believed vectors, weights on the vectors that were sent."""
        own = weights * self.own
        return np.asarray(own + (weights - own).sum(axis=-2, keepdims=True) * self.within)


def pool(
    report: Report,
    means: Floats | None,
    usable: Bools,
    sets: Sets,
    solve: Callable[[Floats], Floats],
    server: Server,
) -> Pool:
    """Apply the limits to a report in which no reply is NaN."""
    setup, settings = server.setup, server.setup.settings
    rows = server.roll.mass * usable[:, None]
    people = server.roll.rows * usable[:, None]
    sent = report.gradients.any(axis=2)  # a cell with too few rows sends zeros
    weights = counted = upright = np.ones(len(rows))
    if sets.tolerate:
        if setup.model.has_intercept:
            weight = 1 if means is None else np.nan_to_num(means[..., -1], nan=1)
            scores = report.gradients[..., -1] + setup.strata.labels * weight
            noise = 3 * np.ravel(setup.noise.sums(REPORT.name, "gradients"))[-1]
            upright = limit.reversal_weights(scores, people * sent, noise, sets)
        sizes = limit.size_weights(rows, sets, LARGEST)
        capped = rows * sizes[:, None]
        held = capped * sent
        on_loss = limit.departures(report.gradients, held, sets).sum(axis=1, keepdims=True)
        slopes = limit.departures(report.slopes, held, sets)
        on_gaps = by_label(slopes.swapaxes(1, 2)).sum(axis=3).swapaxes(1, 2)
        on_gaps *= ratio(1, np.sqrt(sets.least(by_label(held).sum(axis=2))))[:, None]
        fits = np.minimum(*(limit.vector_weights(p, held, solve, sets) for p in (on_loss, on_gaps)))
        weights, counted = sizes * fits * upright, upright
        if settings.certify:
            scale = ratio(people.sum(axis=1), rows.sum(axis=1))[:, None]
            counted = weights * limit.label_weights(capped * scale, sets)
        own = fits * upright
    else:
        own = weights
    each = 1 if settings.weighting == "rows" else ratio(1, rows.sum(axis=1))
    vectors = rows * sent * (weights * each)[:, None]
    return Pool(
        np.minimum(weights, counted) * usable,
        upright == 0,
        own[:, None] * (vectors > 0),
        ratio(vectors, vectors.sum(axis=0)),
        rows * (counted * each)[:, None],
    )
