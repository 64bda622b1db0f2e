"""One round's reports, each as far as it is believed."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.federation.server import Server
from fairhold.methods.stratified import anchors, limit
from fairhold.methods.stratified.averaging import deviation
from fairhold.methods.stratified.check import Report
from fairhold.methods.stratified.solver import Metric
from fairhold.methods.stratified.tasks import REPORT, STEEPEST
from fairhold.metrics.sets import Sets
from fairhold.objectives.strata import BINARY, by_label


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
    """Each cell's gradient of its smoothed rate, as believed."""
    changes: tuple[Floats, Floats]
    """How both changed since the last round, under this round's weights."""
    reference_yeses: Floats

    @property
    def overall(self) -> Floats:
        """The weights on the cells that give a mean over everyone."""
        return np.asarray(self.within * self.mix / self.mix.sum())


def pool(
    report: Report, last: Report, usable: Bools, sets: Sets, solve: Metric, server: Server
) -> Pool:
    """Apply the limits to the usable clients' reports."""
    settings, labels = server.setup.settings, server.setup.strata.labels
    # The loss's gradient and the slopes, then the change in each since the last round. A change is
    # limited too, or liars could teach the solver a false curvature.
    vectors = np.stack([report.gradients, report.slopes] * 2)
    vectors[2] -= last.gradients
    vectors[3] -= last.slopes
    vectors[np.isnan(vectors[..., 0]) | ~usable[:, None]] = 0
    rows, people = server.roll.mass * usable[:, None], server.roll.rows * usable[:, None]
    sent = vectors[0].any(axis=2)  # a cell with too few rows sends zeros
    weight = limit.median(np.nan_to_num(report.means[..., -1], nan=1), sent)
    scores = np.nan_to_num(report.errors) + labels * weight
    sizes = limit.size_weights(rows, sets)
    upright = np.ones_like(sizes)
    if sets.tolerate and server.setup.model.has_intercept:
        noise = deviation(server, coordinate=-1) / np.sqrt(report.rounds)
        upright = limit.reversal_weights(scores, people * sent, noise, sets)
    held, parts = rows * sizes[:, None] * sent, (1, by_label(rows, BINARY).shape[1])
    kept = np.array(
        [limit.vector_weights(vectors[i], held, parts[i % 2], solve, sets) for i in range(4)]
    )
    kept[1:] **= 2
    kept[2:] = np.minimum(kept[2:], kept[:2])
    capped = rows * ratio(sizes * people.sum(axis=1), rows.sum(axis=1))[:, None]
    believed = np.minimum(kept[0], limit.label_weights(capped, sets) ** 2)
    shares = upright * (sizes if settings.weighting == "rows" else ratio(1, rows.sum(axis=1)))
    trusting = upright if settings.weighting == "rows" else shares
    counted = rows * (shares * believed if settings.certify else trusting)[:, None]

    weighed = rows * sent * (shares * kept)[..., None]
    within = ratio(weighed, weighed.sum(axis=1, keepdims=True))
    means = (within.swapaxes(1, 2)[:, :, None] @ vectors.swapaxes(1, 2))[:, :, 0]
    own = (upright * kept[1::2])[..., None] * sent
    slopes, bends = cells = vectors[1::2]
    cells -= means[1::2, None]  # in place, since this is the largest array of a run
    cells *= own[..., None]
    cells += means[1::2, None]
    cells *= STEEPEST
    now = anchors.at_reference(REPORT, report, server)
    typical = limit.median(scores, weighed[0] > 0)
    mix = anchors.shares(counted.sum(axis=0), typical, now["gradients"][0, :, -1], sets, server)
    mix = mix * within[0].any(axis=0)
    mix = ratio(mix, mix.sum()) * ((upright * sizes * kept[0]) @ people.sum(axis=1))
    weights = usable * upright * (believed if settings.certify else kept[0])
    changes = means[2], bends
    return Pool(
        weights, upright == 0, within[0], counted, mix, means[0], slopes, changes, now["positives"]
    )
