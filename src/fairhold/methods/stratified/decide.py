"""Decide: choose the threshold on hard counts. Each constant answer is a candidate."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from fairhold.arrays import Floats, ratio, sigmoid
from fairhold.federation.release import DECISION, GRID
from fairhold.federation.server import Server
from fairhold.methods.stratified import limit
from fairhold.methods.stratified.pool import Pool
from fairhold.metrics.bound import SAMPLING_RISK
from fairhold.metrics.sets import Sets

GIANT = 20.0
"""The constant answer must lose even if f clients hold this many times the (f + 1)-th's rows."""
THRESHOLDS = np.concatenate([[-np.inf], GRID, [np.inf]])


def choose(
    survival: Floats,
    mix: Floats,
    pooled: Pool,
    sets: Sets,
    penalty: Callable[[int], float],
    server: Server,
) -> float:
    """The threshold with the least cost of errors plus `penalty` at its place in the grid.

    `survival` is each stratum's share of yeses at each threshold, and `mix` each stratum's rows.
    """
    settings, labels = server.setup.settings, server.setup.strata.labels
    yeses = np.pad(survival, ((0, 0), (1, 1)), constant_values=((0, 0), (1, 0)))
    worth = np.where(labels, settings.cost, -1) * 2 / (1 + settings.cost)
    moved = np.abs(yeses - yeses[:, [DECISION + 1]])
    if settings.select:  # the share is the point: move only to come nearer to it
        gains = -np.abs(mix @ yeses / mix.sum() - settings.select)
        gains[[0, -1]] = -np.inf
    else:
        # A move from the trained threshold must gain more than its own noise.
        gains = (mix * worth @ yeses - np.sqrt(mix * worth**2 @ moved)) / mix.sum()
        gains[~_beats_constant(yeses, worth, mix, pooled, sets, server)] = -np.inf
    best, most = DECISION + 1, -np.inf
    for place in np.argsort(-gains, kind="stable").tolist():
        if gains[place] <= most:
            break
        constant = np.isinf(THRESHOLDS[place])
        if (net := gains[place] - (0 if constant else penalty(place - 1))) > most:
            best, most = place, net
    return float(THRESHOLDS[best])


def _beats_constant(
    yeses: Floats, worth: Floats, mix: Floats, pooled: Pool, sets: Sets, server: Server
) -> Floats:
    """The thresholds that beat the constant answer on every set's mix, by more than noise.

    That answer is yes only if yes is the better one on every set.
    """
    anchors, rows = server.anchors, server.roll.mass * (pooled.cells.any(axis=1))[:, None]
    believed = pooled.cells
    if server.setup.settings.certify and anchors.population is None and anchors.reference is None:
        rows *= limit.size_weights(rows, sets, 1 + GIANT / max(sets.tolerate, 1))[:, None]
        rows *= ratio(server.roll.rows.sum(axis=1), server.roll.mass.sum(axis=1))[:, None]
    else:
        rows, believed, sets = mix[None], mix[None], Sets(0, np.zeros(1, bool))
    differs = yeses - float(sets.least(believed @ worth) > 0)
    noise = np.sqrt(sets.least(rows * worth**2 @ np.abs(differs)))
    return sets.least(rows * worth @ differs) >= NormalDist().inv_cdf(1 - SAMPLING_RISK) * noise


def calibrate(survival: Floats, mix: Floats, labels: Floats) -> tuple[float, float]:
    """Platt's (1999) slope and intercept for the logit less the threshold, by Newton's method."""
    held = -np.diff(np.pad(survival, ((0, 0), (1, 1)), constant_values=((0, 0), (1, 0)))).clip(
        max=0
    )
    rows, positives = mix @ held, mix * labels @ held
    middles = np.concatenate([GRID[:1], (GRID[1:] + GRID[:-1]) / 2, GRID[-1:]])
    features, fit = np.stack([middles, np.ones_like(middles)]), np.zeros(2)
    for _ in range(len(GRID)):
        chances = sigmoid(fit @ features)
        hessian = features * rows * chances * (1 - chances) @ features.T + np.eye(2)
        step = np.linalg.solve(hessian, features @ (positives - rows * chances) - fit + (1, 0))
        fit += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    return max(float(fit[0]), 0.0), float(fit[1])


def pooled_survival(counts: Floats, pooled: Pool, sets: Sets, server: Server) -> Floats:
    """Each stratum's share of yeses at each threshold, under the limit on each client's pull."""
    weights = pooled.own.max(axis=1) * ~np.isnan(counts).any(axis=(1, 2))
    rows = server.roll.mass * (weights > 0)[:, None]
    shares = ratio(np.nan_to_num(counts), rows[..., None]).clip(0, 1)
    rows *= limit.size_weights(rows, sets, GIANT)[:, None]
    if sets.tolerate:
        pulls = limit.departures(shares, rows, sets)
        weights *= limit.vector_weights(pulls, rows, lambda vectors: vectors, sets)
    rows *= weights[:, None]
    return ratio(np.einsum("is,ist->st", rows, shares), rows.sum(axis=0)[:, None])
