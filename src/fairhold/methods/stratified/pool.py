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
    # The loss's gradient and the slopes, then how each has changed. A change is limited too, or
    # liars could teach the solver a false curvature.
    vectors = np.stack([report.gradients, report.slopes] * 2)
    vectors[2:] -= [last.gradients, last.slopes]
    np.copyto(vectors, 0, where=np.isnan(vectors[..., :1]) | ~usable[:, None, None])
    rows, people = server.roll.mass * usable[:, None], server.roll.rows * usable[:, None]
    sent = vectors[0].any(axis=2)  # a cell with too few rows sends zeros
    weight = 1 if means is None else np.nan_to_num(means[..., -1], nan=1)
    scores, sizes = (
        vectors[0, ..., -1] + setup.strata.labels * weight,
        limit.size_weights(rows, sets),
    )
    kept: Floats = np.ones((4, len(rows)))
    upright = believed = kept[0]
    if sets.tolerate:
        if setup.model.has_intercept:
            noise = np.ravel(setup.noise.sums(REPORT.name, "gradients"))[-1]
            upright = limit.reversal_weights(scores, people * sent, 3 * noise, sets)
        held, parts = rows * sizes[:, None] * sent, (1, by_label(rows).shape[1]) * 2
        kept = np.array(
            [
                limit.vector_weights(*each, solve, sets)
                for each in zip(vectors, [held] * 4, parts, strict=True)
            ]
        )
        kept[1:] **= 2
        kept[2:] = np.minimum(kept[2:], kept[:2])
        if settings.certify:
            scale = sizes * ratio(people.sum(axis=1), rows.sum(axis=1))
            believed = sizes * np.minimum(
                kept[0], limit.label_weights(rows * scale[:, None], sets) ** 2
            )
    each = upright if settings.weighting == "rows" else ratio(upright, rows.sum(axis=1) * sizes)
    weighed = rows * sent * (each * sizes * kept)[..., None]
    within = ratio(weighed, weighed.sum(axis=1, keepdims=True))
    pooled = (within.swapaxes(1, 2)[:, :, None] @ vectors.swapaxes(1, 2))[:, :, 0]
    own = ((upright * kept[1::2])[..., None] * sent)[..., None]
    cells = pooled[1::2, None] + own * (vectors[1::2] - pooled[1::2, None])
    now, before = (
        anchors.at_reference(REPORT, each.parameters, each.threshold, server)
        for each in (report, last)
    )
    reference = [now["rate_gradients"], now["rate_gradients"] - before["rate_gradients"]]
    slopes, bends = np.concatenate([cells, reference], axis=1) * STEEPEST
    counted, typical = rows * (each * believed)[:, None], limit.median(scores, weighed[0] > 0)
    mix = anchors.shares(counted.sum(axis=0), typical, now["gradients"][0, :, -1], sets, server)
    mix = mix * within[0].any(axis=0)
    return Pool(
        weights=usable * upright * np.minimum(kept[0], believed / sizes),
        reversed=upright == 0,
        within=within[0],
        counted=counted,
        mix=ratio(mix, mix.sum()) * ((upright * sizes * kept[0]) @ people.sum(axis=1)),
        gradients=pooled[0],
        slopes=slopes,
        changes=(pooled[2], bends),
        reference_yeses=now["positives"],
    )
