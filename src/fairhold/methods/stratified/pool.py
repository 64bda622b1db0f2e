"""One round's reports, each as far as it is believed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.federation.server import Server
from fairhold.methods.stratified import anchors, limit
from fairhold.methods.stratified.check import Report
from fairhold.methods.stratified.tasks import REPORT, STEEPEST
from fairhold.metrics.sets import Sets
from fairhold.objectives.strata import by_label


@dataclass(frozen=True)
class Pool:
    """The strata's gradients, and the weights that they were pooled with."""

    weights: Floats
    """The share of each client's pull that counts."""
    reversed: Bools
    """The clients whose labels seem to be the wrong way round."""
    own: Floats
    """The share of each cell's vectors that is its own, and not its stratum's mean."""
    within: Floats
    """Each cell's share in its stratum's mean."""
    counted: Floats
    """Each cell's rows, as far as its counts are believed."""
    mix: Floats
    """Each stratum's rows in the loss."""
    gradients: Floats
    """Each stratum's mean gradient of the loss."""
    slopes: Floats
    """Each cell's gradient of its smoothed rate, as sent. The reference rows are a last client."""
    reference_yeses: Floats

    @property
    def overall(self) -> Floats:
        """The weights on the cells that give a mean over everyone."""
        return np.pad(self.within * self.mix / self.mix.sum(), ((0, 1), (0, 0)))

    def spread(self, weights: Floats) -> Floats:
        """From weights on the cells' believed vectors, weights on the vectors that were sent."""
        own = weights[..., :-1, :] * self.own
        shared = (weights[..., :-1, :] - own).sum(axis=-2, keepdims=True) * self.within
        return np.concatenate([own + shared, weights[..., -1:, :]], axis=-2)


def pool(
    report: Report,
    means: Floats | None,
    usable: Bools,
    sets: Sets,
    solve: Callable[[Floats], Floats],
    server: Server,
) -> Pool:
    """Apply the limits to the usable clients' reports."""
    setup, settings = server.setup, server.setup.settings
    gradients, slopes = report.gradients, report.slopes
    if not usable.all():
        gradients, slopes = (np.where(usable[:, None, None], x, 0) for x in (gradients, slopes))
    rows, people = server.roll.mass * usable[:, None], server.roll.rows * usable[:, None]
    sent = gradients.any(axis=2)  # a cell with too few rows sends zeros
    ones: Floats = np.ones(len(rows))
    sizes = fits = upright = labels = ones
    if sets.tolerate:
        if setup.model.has_intercept:
            weight = 1 if means is None else np.nan_to_num(means[..., -1], nan=1)
            scores = gradients[..., -1] + setup.strata.labels * weight
            noise = np.ravel(setup.noise.sums(REPORT.name, "gradients"))[-1]
            upright = limit.reversal_weights(scores, people * sent, 3 * noise, sets)
        sizes = limit.size_weights(rows, sets)
        held = rows * sizes[:, None] * sent
        on_loss = limit.departures(gradients, held, sets).sum(axis=1, keepdims=True)
        on_gaps = by_label(limit.departures(slopes, held, sets).swapaxes(1, 2)).sum(axis=3)
        on_gaps *= ratio(1, np.sqrt(sets.least(by_label(held).sum(axis=2))))
        pulls = on_loss, on_gaps.swapaxes(1, 2)
        fits = np.minimum(*(limit.vector_weights(each, held, solve, sets) for each in pulls))
        scale = sizes * ratio(people.sum(axis=1), rows.sum(axis=1))
        labels = limit.label_weights(rows * scale[:, None], sets)
    each = upright if settings.weighting == "rows" else ratio(upright, rows.sum(axis=1))
    vectors = rows * sent * (each * sizes * fits)[:, None]
    within = ratio(vectors, vectors.sum(axis=0))
    believed = sizes * fits * labels if settings.certify else 1
    counted = rows * (each * believed)[:, None]
    pooled = (within.T[:, None] @ gradients.swapaxes(0, 1))[:, 0]
    own = anchors.at_reference(REPORT, report.parameters, report.threshold, server)
    mix = anchors.shares(counted.sum(axis=0), pooled[:, -1], own["gradients"][0, :, -1], server)
    mix = mix * within.any(axis=0)
    return Pool(
        weights=usable * upright * np.minimum(fits, believed),
        reversed=upright == 0,
        own=(fits * upright)[:, None] * (vectors > 0),
        within=within,
        counted=counted,
        mix=ratio(mix, mix.sum()) * ((upright * sizes * fits) @ people.sum(axis=1)),
        gradients=pooled,
        slopes=np.concatenate([slopes, own["rate_gradients"]]) * STEEPEST,
        reference_yeses=own["positives"],
    )
