"""Decide: choose the threshold on hard counts. Each constant answer is a candidate."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.errors import RunError
from fairhold.federation.messages import Task
from fairhold.federation.release import DECISION, GRID
from fairhold.federation.server import Server
from fairhold.methods.stratified import limit
from fairhold.methods.stratified.anchors import at_reference
from fairhold.methods.stratified.averaging import deviation
from fairhold.methods.stratified.check import Report
from fairhold.methods.stratified.guarantee import worst_pairs
from fairhold.methods.stratified.pool import Pool
from fairhold.methods.stratified.state import Candidate, StratifiedState
from fairhold.methods.stratified.tasks import HISTOGRAM, REPORT
from fairhold.metrics.bound import SAMPLING_RISK
from fairhold.metrics.calibration import UNCHANGED, Calibration, calibrate
from fairhold.metrics.gaps import accuracy
from fairhold.metrics.sets import Sets
from fairhold.models.linear import LinearModel
from fairhold.objectives.strata import BINARY

GIANT = 20.0
"""The constant answer must lose even if f clients hold this many times the median one's rows."""
BONUSES = 2.0 ** np.arange(-3, 3)
THRESHOLDS = np.concatenate([[-np.inf], GRID, [np.inf]])


class Decision(NamedTuple):
    """The finished model."""

    parameters: Floats
    calibration: Calibration
    covered: Floats | None
    """As in `worst_pairs`. `None` for the constant model, whose gap rests on no report."""


def decide(
    state: StratifiedState, report: Report, pooled: Pool, counting: Task, server: Server
) -> Decision:
    """The best model within reach, or the constant one. `counting` asks for a model's yeses."""
    setup, claims = server.setup, server.claims(REPORT, report.positives, state.disproved)
    if not pooled.mix.any():  # no cell is large enough to send a vector
        if not ((usable := state.usable(claims)).any() and setup.model.has_intercept):
            raise RunError("No client has enough rows of any group and label to report on.")
        mix = usable @ server.roll.mass
        return constant(int(setup.strata.by_label(mix).sum(axis=0).argmax()), mix, server)
    if setup.strata.classes == BINARY and setup.model.has_intercept:
        return _at_best_threshold(state, report, pooled, claims.sets, server)
    return _without_threshold(state, report, pooled, claims.sets, counting, server)


def _at_best_threshold(
    state: StratifiedState, report: Report, pooled: Pool, sets: Sets, server: Server
) -> Decision:
    """Ask for the histograms, and fold the best threshold into the intercept."""
    clients, parameters, threshold = len(server.names), report.parameters.copy(), report.threshold
    replies = server.ask(HISTOGRAM, report.parameters, threshold=threshold)
    server.require_majority(replies, clients)
    counts = replies.spread("scores", clients, np.nan).astype(float)
    counts[..., DECISION] = report.positives  # exact even where a histogram is blurred
    own = at_reference(HISTOGRAM, report, server)["scores"]
    survival = _pooled_survival(counts, pooled, sets, server)

    @cache
    def examine(place: int) -> tuple[float, Floats]:
        # Training left a margin for noisy counts. A move on a blurred histogram needs its own.
        blur = place != DECISION and deviation(server) > 0
        claims = replace(
            server.claims(REPORT, counts[..., place], state.disproved), noise=float(blur)
        )
        pairs, covered = worst_pairs(claims, own[..., place], pooled, state.optimism, server)
        return float(pairs.prices @ pairs.excess.clip(0)), covered

    chosen = _choose(survival, pooled, sets, lambda place: examine(place)[0], server)
    if np.isinf(chosen):
        return constant(int(chosen < 0), pooled.mix, server)
    parameters[-1] -= threshold + chosen
    calibration = calibrate(survival, pooled.mix, server.setup.strata.labels, GRID - chosen)
    covered = examine(int(GRID.searchsorted(chosen)))[1]
    return Decision(_centred(parameters, report, pooled, server), calibration, covered)


def constant(answer: int, mix: Floats, server: Server) -> Decision:
    """The model that gives everyone this answer, with the labels' shares as its probabilities."""
    strata, parameters = server.setup.strata, np.zeros(server.setup.model.size)
    logs = np.log(strata.by_label(mix).sum(axis=0) + 1)
    if strata.classes == BINARY:
        parameters[-1] = 1 if answer else -1
        return Decision(parameters, (0.0, 0.0, float(logs[1] - logs[0])), None)
    logs[answer] = np.nextafter(np.float32(logs.max()), np.float32(np.inf))
    parameters[-len(logs) :] = logs
    return Decision(parameters, UNCHANGED, None)


def _without_threshold(
    state: StratifiedState, report: Report, pooled: Pool, sets: Sets, counting: Task, server: Server
) -> Decision:
    """Choose among the last model, the last that met every constraint, and the constant one."""
    setup, strata, mix = server.setup, server.setup.strata, pooled.mix / pooled.mix.sum()
    rows, sets = _mixes(pooled, sets, server)
    shares, held = strata.by_label(mix).sum(axis=0), strata.by_label(rows).sum(axis=1)
    answer = int(shares.argmax() if len(rows) == 1 else server.voted_label())
    # Where the sets disagree on the commonest class, no constant model is known to be a good one.
    strict = setup.model.has_intercept and (sets.least(held[:, [answer]] - held) >= 0).all()
    choices = (
        {shares[answer]: constant(answer, pooled.mix, server)} if setup.model.has_intercept else {}
    )

    def meets_target(candidate: Candidate) -> bool:
        parameters, positives, reference_yeses = candidate
        claims = server.claims(REPORT, positives, state.disproved)
        yeses = _pooled_survival(strata.by_answer(positives), pooled, claims.sets, server).ravel()
        pairs, covered = worst_pairs(claims, reference_yeses, pooled, state.optimism, server)
        gain = accuracy(mix, strata.per_entry(mix) * yeses) - pairs.prices @ pairs.excess.clip(0)
        differs = (yeses - np.tile(np.equal(strata.answers, answer), len(strata)))[:, None]
        if not strict or _wins(differs, strata.right.ravel(), strata.per_entry(rows), sets)[0]:
            centred = _centred(parameters, report, pooled, server)
            choices.setdefault(gain, Decision(centred, UNCHANGED, covered))
        return bool((pairs.excess <= 0).all())

    if not meets_target(Candidate(report.parameters, report.positives, pooled.reference_yeses)):
        if state.feasible:
            meets_target(state.feasible)
        if setup.model.has_intercept and not setup.noise.rounds:  # a budget has no rounds to spare
            any(map(meets_target, _towards_constant(report, answer, counting, server)))
    return choices[max(choices)]


def _towards_constant(
    report: Report, answer: int, counting: Task, server: Server
) -> Iterator[Candidate]:
    """The model with more and more added to one class's logit, which in the end closes any gap."""
    for bonus in BONUSES:
        moved = replace(report, parameters=report.parameters.copy())
        moved.parameters[answer - server.setup.model.outputs] += bonus
        replies = server.ask(counting, moved.parameters, threshold=report.threshold)
        server.require_majority(replies, len(server.names))
        positives = replies.spread("positives", len(server.names), np.nan)
        yield Candidate(
            moved.parameters, positives, at_reference(REPORT, moved, server)["positives"]
        )


def _centred(parameters: Floats, report: Report, pooled: Pool, server: Server) -> Floats:
    if not isinstance(model := server.setup.model, LinearModel):
        return parameters
    return model.centred(parameters, np.tensordot(pooled.overall, np.nan_to_num(report.means), 2))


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
    """The thresholds that beat the constant answer, which is yes only if yes is the better one on
    every set."""
    rows, sets = _mixes(pooled, sets, server)
    believed = pooled.counted if len(rows) > 1 else rows
    return _wins(yeses - float(sets.least(believed @ worth) > 0), worth, rows, sets)


def _mixes(pooled: Pool, sets: Sets, server: Server) -> tuple[Floats, Sets]:
    """Each client's rows, and the sets of clients whose mix could be the true one."""
    anchors, rows = server.anchors, server.roll.mass * pooled.counted.any(axis=1, keepdims=True)
    if not server.setup.settings.certify or anchors.population is not None or anchors.reference:
        return pooled.mix[None], Sets(0, np.zeros(1, bool))
    rows *= limit.size_weights(rows, sets, 1 + GIANT / max(sets.tolerate, 1))[:, None]
    return rows * ratio(server.roll.rows.sum(axis=1), server.roll.mass.sum(axis=1))[:, None], sets


def _wins(differs: Floats, worth: Floats, rows: Floats, sets: Sets) -> Bools:
    """Whether each column of changes in the shares of yeses gains more than noise on every set."""
    noise = np.sqrt(sets.least(rows * worth**2 @ np.abs(differs)))
    margin = NormalDist().inv_cdf(1 - SAMPLING_RISK) * noise
    return np.asarray(sets.least(rows * worth @ differs) >= margin)


def _pooled_survival(counts: Floats, pooled: Pool, sets: Sets, server: Server) -> Floats:
    """Each stratum's share of yeses at each threshold or answer, with each pull limited."""
    weights = pooled.weights * ~np.isnan(counts).any(axis=(1, 2))
    rows = server.roll.mass * (weights > 0)[:, None]
    shares = ratio(np.nan_to_num(counts), rows[..., None]).clip(0, 1)
    rows *= limit.size_weights(rows, sets)[:, None]
    weights *= limit.vector_weights(
        shares, rows, rows.shape[1], lambda vectors: vectors, sets, server.setup.strata
    )
    rows *= weights[:, None]
    return ratio(np.einsum("is,ist->st", rows, shares), rows.sum(axis=0)[:, None])
