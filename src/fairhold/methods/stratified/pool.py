"""One round's reports, each as far as it is believed."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.federation.server import Server
from fairhold.methods.stratified import anchors, limit
from fairhold.methods.stratified.averaging import deviation
from fairhold.methods.stratified.check import Report
from fairhold.methods.stratified.solver import Metric
from fairhold.methods.stratified.tasks import REPORT, steepest
from fairhold.metrics.sets import Sets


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
    """Each client's gradient of each entry's smoothed rate, as believed. With no target, none."""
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
    settings, strata, size = server.setup.settings, server.setup.strata, report.gradients.shape[2]
    # A change between rounds is limited too, or liars could teach the solver a false curvature.
    losses = _with_change(report.gradients, last.gradients, usable)
    rows, people = server.roll.mass * usable[:, None], server.roll.rows * usable[:, None]
    sent = losses[0].any(axis=2)  # a cell with too few rows sends zeros
    weight = limit.median(np.nan_to_num(report.means[..., -1], nan=1), sent)
    scores = np.nan_to_num(report.errors) + (strata.right * weight[:, None]).ravel()
    sizes = limit.size_weights(rows, sets)
    totals, upright = rows.sum(axis=1), np.ones_like(sizes)
    # A pull is measured at the weight that the client has in the loss.
    scales = (
        sizes if settings.weighting == "rows" else ratio(limit.median(totals, totals > 0), totals)
    )
    if sets.tolerate and server.setup.model.has_intercept:
        noise = deviation(server, coordinate=-1) / np.sqrt(report.rounds)
        upright = limit.reversal_weights(scores, people * sent, noise, sets, strata)

    def kept_of(both: Floats, parts: int, power: int) -> Floats:
        def solve_each(vectors: Floats) -> Floats:
            return solve(vectors.reshape(-1, size)).reshape(vectors.shape)

        held = rows * scales[:, None] * sent
        now, change = (limit.vector_weights(v, held, parts, solve_each, sets, strata) for v in both)
        return np.stack([now**power, np.minimum(now**power, change**2)])

    kept = kept_of(losses, 1, 1)
    capped = rows * ratio(sizes * people.sum(axis=1), totals)[:, None]
    believed = np.minimum(kept[0], limit.label_weights(strata.by_label(capped), sets) ** 2)
    shares = upright * scales
    trusting = upright if settings.weighting == "rows" else shares
    counted = rows * (shares * believed if settings.certify else trusting)[:, None]
    within, (gradients, change) = _means(losses, rows * sent * (shares * kept)[..., None])
    # A cell with no vector borrows one, as far as that is believed.
    counted *= np.where(sent | ~sent.any(axis=0), 1, (kept[0][:, None] * sent).max(axis=0))

    cells = _with_change(report.slopes, last.slopes, usable)
    if cells.size:
        own = kept_of(cells, len(strata) // strata.classes, 2)
        means = _means(cells, rows * sent * (shares * own)[..., None])[1][:, None]
        cells -= means  # in place, since this is the largest array of a run
        cells *= ((upright * own)[..., None] * sent)[..., None]
        cells += means
        cells *= steepest(server.setup)
    slopes, bends = cells.reshape(2, len(rows), cells[0, 0].size // size, size)

    now = anchors.at_reference(REPORT, report, server)
    typical = limit.median(scores, strata.per_entry(within[0] > 0))
    mix = anchors.shares(counted.sum(axis=0), typical, now["gradients"][0], sets, server)
    mix = mix * within[0].any(axis=0)
    mix = ratio(mix, mix.sum()) * ((upright * sizes * kept[0]) @ people.sum(axis=1))
    weights = usable * upright * (believed if settings.certify else kept[0])
    changes = change, bends
    return Pool(
        weights, upright == 0, within[0], counted, mix, gradients, slopes, changes, now["positives"]
    )


def _with_change(vectors: Floats, earlier: Floats, usable: Bools) -> Floats:
    """The cells' vectors, and the change in them. What is missing or unusable is 0."""
    both = np.stack([vectors] * 2)
    both[1] -= earlier
    both[np.isnan(both[..., :1]).any(axis=-1) | ~usable[:, None]] = 0
    return both


def _means(both: Floats, weighed: Floats) -> tuple[Floats, Floats]:
    """Each cell's share in its stratum, and each stratum's mean vector."""
    within = ratio(weighed, weighed.sum(axis=1, keepdims=True))
    return within, (within.swapaxes(1, 2)[:, :, None] @ both.swapaxes(1, 2))[:, :, 0]
