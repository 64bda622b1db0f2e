"""The solver for a large network: stochastic gradient descent, with dual ascent on the gaps.

The limits are those of the small solver, applied to sketches. The guarantee rests on counts of all
of the rows, as it always does.
"""

from dataclasses import replace

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.federation.server import Server
from fairhold.methods.stratified import limit
from fairhold.methods.stratified.check import Report
from fairhold.methods.stratified.guarantee import PRICE, TOLERANCE, worst_pairs
from fairhold.methods.stratified.pool import Pool, pool
from fairhold.methods.stratified.sketches import (
    COMMIT,
    COUNT,
    MOMENTUM,
    SKETCH,
    sketch,
    squared_size,
)
from fairhold.methods.stratified.state import Candidate, StratifiedState
from fairhold.metrics.bound import Claims
from fairhold.metrics.sets import Sets
from fairhold.settings import MIN_ROWS

STEPS = 1000
LEARNING_RATE = 0.5
COUNTS = 50, 10
"""How often in a run all rows are counted, with a target and without one."""
GAIN = 2.0
"""A multiplier rises by this times its pair's excess and the smaller group's share of the rows."""


def advance(state: StratifiedState, server: Server, steps: int) -> tuple[Report, Pool]:
    """Examine the present model and, unless this is the last round, step from it."""
    setup, clients, settings = server.setup, len(server.names), server.setup.settings
    # A count shows nothing new until the clients' moving averages have turned over.
    memory = round(1 / (1 - (settings.momentum or MOMENTUM)))
    interval = max(steps // COUNTS[not setup.constraints], memory)
    report, due = state.last, not (steps - 1 - state.step) % interval
    report = _counted(state, server) if due or report is None else report
    counting = report is not state.last
    claims = server.claims(COUNT, report.positives)

    typical = np.median(server.roll.rows.sum(axis=1)[server.enrolled])
    pushes = np.zeros(setup.strata.entries) if state.pushes is None else state.pushes
    values = {"share": settings.batch_size / max(typical, 1), "threshold": state.threshold}
    commits = server.ask(COMMIT, state.parameters, pushes=pushes, **values)
    seed = server.unforeseeable()
    replies = server.ask(SKETCH, state.parameters, seed=seed)
    server.require_majority(commits, clients)
    vectors = commits.spread("gradient", clients)
    usable = state.usable(claims) & vectors.any(axis=1)

    short = sketch_of(vectors, seed, server)
    report = with_sketches(report, replies.spread("sketches", clients), short, server)
    pooled, weights = weigh(report, usable, claims.sets, server)
    state.last, state.positives = report, report.positives if counting else None
    state.record(pooled, setup.strata.classes)
    if counting and pooled.mix.any():
        _ascend(state, claims, pooled, report, server)
    if state.step + 1 < steps:
        rate = settings.learning_rate or LEARNING_RATE
        rate *= 1 if settings.constant_rate else 1 - state.step / steps
        gradient = weights.astype(vectors.dtype) @ vectors
        state.parameters = state.parameters * (1 - rate * settings.weight_decay) - rate * gradient
    return report, pooled


def sketch_of(vectors: Floats, seed: int, server: Server) -> Floats:
    """The coordinator's own sketches of whole vectors."""
    model = server.setup.model
    padded = np.zeros((len(vectors), squared_size(model)), np.float32)
    padded[:, : model.size] = vectors
    return sketch(model.place(padded), seed, model)


def with_sketches(report: Report, cells: Floats, committed: Floats, server: Server) -> Report:
    """The report, with each client's cells moved so that their mean is what it committed to.

    An honest client's do not move. A liar's pull is then that of its vector, whatever it sketched.
    """
    sent = np.asarray(cells.any(axis=2))
    sent |= (server.roll.rows >= MIN_ROWS) & ~sent.any(axis=1, keepdims=True)
    mass = server.roll.mass * sent
    means = np.einsum("is,isd->id", ratio(mass, mass.sum(axis=1, keepdims=True)), cells)
    return replace(report, gradients=(cells + (committed - means)[:, None]) * (mass > 0)[..., None])


def weigh(report: Report, usable: Bools, sets: Sets, server: Server) -> tuple[Pool, Floats]:
    """The limited reports, and each client's share in the step."""
    pooled = pool(report, report, usable, sets, np.asarray, server)
    rows = server.roll.mass * usable[:, None]
    sizes, sketched = rows.sum(axis=1), (rows * report.gradients.any(axis=2)).sum(axis=1)
    # A pull was measured on the cells that were sketched, so the rest add little to its weight.
    weights = pooled.weights * np.minimum(limit.MULTIPLE * ratio(sketched, sizes), 1)
    if server.setup.settings.weighting == "rows":
        weights *= limit.size_weights(rows, sets) * sizes
    return pooled, ratio(weights, weights.sum())


def blank_report(parameters: Floats, threshold: float, server: Server) -> Report:
    """A report with no vectors, and nothing counted."""
    cells, entries = server.roll.rows.shape, server.setup.strata.per_entry(0 * server.roll.rows)
    none, means = np.empty((*cells, 0)), np.ones((*cells, 1))
    return Report(parameters, threshold, none, none, entries, means, entries, 1)


def _counted(state: StratifiedState, server: Server) -> Report:
    clients = len(server.names)
    replies = server.ask(COUNT, state.parameters, threshold=state.threshold)
    server.require_majority(replies, clients)
    counts = {name: replies.spread(name, clients, np.nan) for name in ("positives", "errors")}
    report = blank_report(state.parameters, state.threshold, server)
    return replace(report, positives=counts["positives"], errors=counts["errors"])


def _ascend(
    state: StratifiedState, claims: Claims, pooled: Pool, report: Report, server: Server
) -> None:
    """Move each multiplier by its excess. The push runs two moves ahead, which damps the swing."""
    pairs, state.covered = worst_pairs(claims, pooled.reference_yeses, pooled, None, server)
    if (pairs.excess <= 0).all():
        state.feasible = Candidate(report.parameters, report.positives, pooled.reference_yeses)
    moves = GAIN * pairs.prices / PRICE * (pairs.excess + TOLERANCE * pairs.room)
    earlier = np.array([state.multipliers.get(key, 0.0) for key in pairs.keys.tolist()])
    multipliers = (earlier + moves).clip(0, pairs.prices)
    state.multipliers = dict(zip(pairs.keys.tolist(), multipliers.tolist(), strict=True))
    shares = server.setup.strata.per_entry(pooled.mix / pooled.mix.sum())
    pushed = (multipliers + 2 * moves).clip(0, pairs.prices)
    state.pushes = ratio(pushed @ pairs.cells.sum(axis=1), shares)
