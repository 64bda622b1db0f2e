"""Decide: choose the threshold on hard counts. Each constant answer is a candidate."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.federation.release import DECISION, GRID
from fairhold.federation.server import Server
from fairhold.methods.stratified import limit
from fairhold.methods.stratified.anchors import at_reference
from fairhold.methods.stratified.averaging import deviation
from fairhold.methods.stratified.check import Report
from fairhold.methods.stratified.guarantee import worst_pairs
from fairhold.methods.stratified.pool import Pool
from fairhold.methods.stratified.tasks import HISTOGRAM, REPORT
from fairhold.metrics.bound import SAMPLING_RISK
from fairhold.metrics.calibration import Calibration, calibrate
from fairhold.metrics.sets import Sets
from fairhold.models.linear import LinearModel
from fairhold.objectives.strata import BINARY, by_label

GIANT = 20.0
"""The constant answer must lose even if f clients hold this many times the median one's rows."""
THRESHOLDS = np.concatenate([[-np.inf], GRID, [np.inf]])


class Decision(NamedTuple):
    """The finished model."""

    parameters: Floats
    calibration: Calibration
    covered: Floats | None
    """As in `worst_pairs`. `None` for the constant model, whose gap rests on no report."""


def decide(
    report: Report,
    pooled: Pool,
    optimism: Floats | None,
    disproved: list[int],
    server: Server,
) -> Decision:
    """Ask for the histograms, and fold the best threshold into the intercept."""
    clients, parameters, threshold = len(server.names), report.parameters.copy(), report.threshold
    replies = server.ask(HISTOGRAM, report.parameters, threshold=threshold)
    server.require_majority(replies, clients)
    counts = replies.spread("scores", clients, np.nan).astype(float)
    counts[..., DECISION] = report.positives  # exact even where a histogram is blurred
    own = at_reference(HISTOGRAM, report, server)["scores"]
    sets = server.claims(REPORT, report.positives, disproved).sets
    survival = _pooled_survival(counts, pooled, sets, server)

    @cache
    def examine(place: int) -> tuple[float, Floats]:
        # Training left a margin for noisy counts. A move on a blurred histogram needs its own.
        blur = place != DECISION and deviation(server) > 0
        claims = replace(server.claims(REPORT, counts[..., place], disproved), noise=float(blur))
        pairs, covered = worst_pairs(claims, own[..., place], pooled, optimism, server)
        return float(pairs.prices @ pairs.excess.clip(0)), covered

    chosen = _choose(survival, pooled, sets, lambda place: examine(place)[0], server)
    if np.isinf(chosen):
        return constant(chosen < 0, pooled.mix, server)
    parameters[-1] -= threshold + chosen
    if isinstance(model := server.setup.model, LinearModel):
        parameters = model.centred(
            parameters, np.tensordot(pooled.overall, np.nan_to_num(report.means), 2)
        )
    calibration = calibrate(survival, pooled.mix, server.setup.strata.labels, GRID - chosen)
    covered = examine(int(GRID.searchsorted(chosen)))[1]
    return Decision(parameters, calibration, covered)


def constant(yes: bool, mix: Floats, server: Server) -> Decision:
    """The model that gives everyone this answer."""
    negatives, positives = by_label(mix, BINARY).sum(axis=0) + 1
    parameters = np.append(np.zeros(server.setup.model.size - 1), 1 if yes else -1)
    return Decision(parameters, (0.0, 0.0, float(np.log(positives / negatives))), None)


def _choose(
    survival: Floats, pooled: Pool, sets: Sets, penalty: Callable[[int], float], server: Server
) -> float:
    """The threshold with the least cost of errors plus `penalty` at its place in the grid."""
    mix = pooled.mix
    settings, labels = server.setup.settings, server.setup.strata.labels
    yeses: Floats = np.pad(survival, ((0, 0), (1, 1)), constant_values=((0, 0), (1, 0)))
    worth = np.where(labels, settings.cost, -1) * 2 / (1 + settings.cost)
    moved: Floats = np.abs(yeses - yeses[:, [DECISION + 1]])
    gains: Floats
    if settings.select:  # the share is the point: move only to come nearer to it
        gains = -np.abs(mix @ yeses / mix.sum() - settings.select)
        gains = np.where(np.isinf(THRESHOLDS), -np.inf, gains)
    else:
        # A move from the trained threshold must gain more than its own noise.
        gains = (mix * worth @ yeses - np.sqrt(mix * worth**2 @ moved)) / mix.sum()
        gains = np.where(_beats_constant(yeses, worth, pooled, sets, server), gains, -np.inf)
    best = max(0, len(GRID) + 1, key=gains.__getitem__)
    most = gains[best]
    # Outwards from the trained threshold, until the penalty is past all that is left to gain.
    for places in (range(DECISION + 1, len(GRID) + 1), range(DECISION, 0, -1)):
        for place in (each for each in places if gains[each] > most):
            if gains[place] - (paid := penalty(place - 1)) > most:
                best, most = place, gains[place] - paid
            elif paid > gains.max() - most and np.isfinite(THRESHOLDS[best]):
                break
    return float(THRESHOLDS[best])


def _beats_constant(
    yeses: Floats, worth: Floats, pooled: Pool, sets: Sets, server: Server
) -> Bools:
    """The thresholds that beat the constant answer on every set's mix, by more than noise.

    That answer is yes only if yes is the better one on every set.
    """
    anchors, rows = server.anchors, server.roll.mass * pooled.counted.any(axis=1, keepdims=True)
    believed = pooled.counted
    if server.setup.settings.certify and anchors.population is None and anchors.reference is None:
        rows *= limit.size_weights(rows, sets, 1 + GIANT / max(sets.tolerate, 1))[:, None]
        rows *= ratio(server.roll.rows.sum(axis=1), server.roll.mass.sum(axis=1))[:, None]
    else:
        rows, believed, sets = pooled.mix[None], pooled.mix[None], Sets(0, np.zeros(1, bool))
    differs = yeses - float(sets.least(believed @ worth) > 0)
    noise = np.sqrt(sets.least(rows * worth**2 @ np.abs(differs)))
    margin = NormalDist().inv_cdf(1 - SAMPLING_RISK) * noise
    return np.asarray(sets.least(rows * worth @ differs) >= margin)


def _pooled_survival(counts: Floats, pooled: Pool, sets: Sets, server: Server) -> Floats:
    """Each stratum's share of yeses at each threshold, under the limit on each client's pull."""
    weights = pooled.weights * ~np.isnan(counts).any(axis=(1, 2))
    rows = server.roll.mass * (weights > 0)[:, None]
    shares = ratio(np.nan_to_num(counts), rows[..., None]).clip(0, 1)
    rows *= limit.size_weights(rows, sets)[:, None]
    weights *= limit.vector_weights(shares, rows, rows.shape[1], lambda vectors: vectors, sets)
    rows *= weights[:, None]
    return ratio(np.einsum("is,ist->st", rows, shares), rows.sum(axis=0)[:, None])
