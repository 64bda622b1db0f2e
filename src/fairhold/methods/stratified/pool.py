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
    within: Floats
    """Each cell's share in its stratum's mean."""
    counted: Floats
    """Each cell's rows, as far as its counts are believed."""
    mix: Floats
    """Each stratum's rows in the loss."""
    gradients: Floats
    """Each stratum's mean gradient of the loss."""
    slopes: Floats
    """Each cell's gradient of its smoothed rate, as believed. The reference is a last client."""
    changes: tuple[Floats, Floats]
    """How both changed since the last round, under this round's weights."""
    reference_yeses: Floats

    @property
    def overall(self) -> Floats:
        """The weights on the cells that give a mean over everyone."""
        return np.pad(self.within * self.mix / self.mix.sum(), ((0, 1), (0, 0)))


def pool(
    report: Report,
    last: Report | None,
    means: Floats | None,
    usable: Bools,
    sets: Sets,
    solve: Callable[[Floats], Floats],
    server: Server,
) -> Pool:
    """Apply the limits to the usable clients' reports."""
    setup, settings, last = server.setup, server.setup.settings, last or report
    vectors = np.stack([report.gradients, report.slopes])
    vectors[:, ~usable] = 0
    changes = np.nan_to_num(vectors - [last.gradients, last.slopes], copy=False)
    rows, people = server.roll.mass * usable[:, None], server.roll.rows * usable[:, None]
    sent = vectors[0].any(axis=2)  # a cell with too few rows sends zeros
    ones: Floats = np.ones(len(rows))
    sizes = fits = upright = labels = ones
    weight = 1 if means is None else np.nan_to_num(means[..., -1], nan=1)
    scores = vectors[0, ..., -1] + setup.strata.labels * weight
    if sets.tolerate:
        if setup.model.has_intercept:
            noise = np.ravel(setup.noise.sums(REPORT.name, "gradients"))[-1]
            upright = limit.reversal_weights(scores, people * sent, 3 * noise, sets)
        sizes = limit.size_weights(rows, sets)
        held = rows * sizes[:, None] * sent
        # A change is limited too, or liars could teach the solver a false curvature.
        fits = np.minimum(*(_fits(each, held, solve, sets) for each in (vectors, changes)))
        scale = sizes * ratio(people.sum(axis=1), rows.sum(axis=1))
        labels = limit.label_weights(rows * scale[:, None], sets)
    each = upright if settings.weighting == "rows" else ratio(upright, rows.sum(axis=1))
    weighed = rows * sent * (each * sizes * fits)[:, None]
    within = ratio(weighed, weighed.sum(axis=0))
    believed = sizes * fits * labels if settings.certify else 1
    counted = rows * (each * believed)[:, None]
    own = anchors.at_reference(REPORT, report.parameters, report.threshold, server)
    own_share = ((fits * upright)[:, None] * (weighed > 0))[..., None]

    def pooled(pair: Floats, reference: Floats) -> tuple[Floats, Floats]:
        gradients, slopes = (within.T[:, None] @ pair.swapaxes(1, 2))[:, :, 0]
        cells = slopes + own_share * (pair[1] - slopes)
        return gradients, np.concatenate([cells, reference]) * STEEPEST

    gradients, slopes = pooled(vectors, own["rate_gradients"])
    typical = limit.median(scores, weighed > 0)
    mix = anchors.shares(counted.sum(axis=0), typical, own["gradients"][0, :, -1], sets, server)
    mix = mix * within.any(axis=0)
    before = anchors.at_reference(REPORT, last.parameters, last.threshold, server)
    return Pool(
        weights=usable * upright * np.minimum(fits, believed),
        reversed=upright == 0,
        within=within,
        counted=counted,
        mix=ratio(mix, mix.sum()) * ((upright * sizes * fits) @ people.sum(axis=1)),
        gradients=gradients,
        slopes=slopes,
        changes=pooled(changes, own["rate_gradients"] - before["rate_gradients"]),
        reference_yeses=own["positives"],
    )


def _fits(vectors: Floats, rows: Floats, solve: Callable[[Floats], Floats], sets: Sets) -> Floats:
    """The limit on each client's pull on the loss's gradient, and on the groups' slopes."""
    sizes = sets.least(by_label(rows).sum(axis=2))
    on_loss, on_rates = (limit.departures(each, rows, sets) for each in vectors)
    on_rates = on_rates.reshape(len(rows), len(sizes), -1, vectors.shape[-1]).sum(axis=2)
    pulls = on_loss.sum(axis=1, keepdims=True), on_rates * ratio(1, np.sqrt(sizes))[:, None]
    return np.minimum.reduce([limit.vector_weights(each, rows, solve, sets) for each in pulls])
