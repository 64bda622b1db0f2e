"""The server half: enrol, then each round examine the reports and step."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from fairhold.arrays import Bools, Floats, generator, ratio
from fairhold.errors import InputError, RunError
from fairhold.federation.messages import Replies
from fairhold.federation.method import Findings, Method, State
from fairhold.federation.server import Server
from fairhold.methods.stratified.certification import Certification, beats_majority
from fairhold.methods.stratified.constraints import Constraints, contrasts, pooled_constraints
from fairhold.methods.stratified.contradictions import Commitments, impossible_counts
from fairhold.methods.stratified.examination import Standing, examine, stratum_shares
from fairhold.methods.stratified.margins import hidden_gaps
from fairhold.methods.stratified.private import Noise
from fairhold.methods.stratified.reports import Reports, read_reports
from fairhold.methods.stratified.schedule import Schedule
from fairhold.methods.stratified.solver import LINEAR, NETWORK, PRIVATE, Pace, Problem, Solver
from fairhold.methods.stratified.tasks import ENROL, REPORT, is_linear
from fairhold.methods.stratified.whitening import agree_whitening
from fairhold.settings import TrainingSettings

UNCONSTRAINED_STEPS = 3
"""At first nearly every prediction is the same, and the gaps say nothing."""
CAUTION = (
    "The label rates rest heavily on a few clients' counts, which nobody can check. The model "
    "allows for their being forged, and that costs some accuracy. If you know the population's "
    "shares, give them with --population."
)


@dataclass(kw_only=True)
class StratifiedState(State):
    """The clients' standing, and where the solver has got to."""

    standing: Standing
    schedule: Schedule
    solver: Solver
    commitments: Commitments | None = None
    certification: Certification | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def kept(self) -> Bools:
        """The clients that are not excluded."""
        kept = np.ones(len(self.influence), bool)
        kept[list(self.excluded)] = False
        return kept


@dataclass(frozen=True)
class Stratified(Method[StratifiedState]):
    """Compare clients within strata, limit each one's pull, and step under the fairness target."""

    defend: bool = True
    """Without the defence this is the plain solver, which believes every report."""
    hedge: bool = True
    """Whether to spend some accuracy against forged counts that do not stand out."""

    state_type: ClassVar = StratifiedState
    tasks = (ENROL, REPORT)

    def check(self, settings: TrainingSettings) -> None:
        if settings.participation < 1 or settings.momentum or settings.local_epochs > 1:
            raise InputError(
                "stratified examines every client's gradient in every round, so it has no client "
                "sampling, client momentum or local epochs."
            )

    def steps(self, server: Server) -> int:
        settings = server.setup.settings
        if settings.privacy_epsilon:  # the sites answer no further round
            return _pace(server).steps
        return _pace(server).steps * (5 if settings.certify else 2)

    def start(self, server: Server) -> StratifiedState:
        setup, clients, pace = server.setup, len(server.names), _pace(server)
        settings = setup.settings
        state = StratifiedState(
            parameters=setup.model.initial(generator(settings.seed, "initial")),
            influence=np.zeros(clients),
            standing=Standing.clean(clients, len(setup.strata)),
            schedule=Schedule(pace.steps, self.steps(server), pace.steps),
            solver=Solver(pace, np.zeros(setup.model.size)),
        )
        if settings.certify:
            state.certification = Certification(np.empty((0, *server.roll.rows.shape)))
            state.schedule.planned *= 2
        if is_linear(setup):
            replies = server.ask(ENROL, state.parameters)
            server.require_majority(replies, clients)
            state.commitments = Commitments(replies.spread("means", clients, np.nan))
            rows = server.roll.rows[replies.senders] * (replies["means"][..., -1] > 0)
            tolerate, noise = self._tolerate(state, server), Noise.of(setup)
            state.solver.whitening = agree_whitening(
                replies["moments"], rows.sum(axis=1), setup, tolerate, noise
            )
        return state

    def step(self, state: StratifiedState, server: Server) -> StratifiedState:
        replies = server.ask(REPORT, state.parameters)
        server.require_majority(replies, len(server.names))
        state.positives = replies.spread("positives", len(server.names), np.nan)
        reports = self._believe(state, replies, server)
        problem = _pose(state, reports, server, self._tolerate(state, server))
        private = server.setup.settings.privacy_epsilon
        state.done = not private and _finished(state, problem, server)
        if not state.done:
            decay = state.schedule.decay(state.step)
            state.parameters = state.solver.move(state.parameters, problem, state.step, decay)
        if private:
            state.schedule.average(state.step + 1, state.parameters)
            state.done = state.step + 1 == state.schedule.most
        if state.done and state.schedule.best is not None:
            state.parameters = state.schedule.best
        return state

    def finish(self, state: StratifiedState, server: Server) -> Findings:
        conflicts, weights = state.standing.conflicts, state.standing.weights * state.kept
        details = {
            "weights": dict(zip(server.names, weights.tolist(), strict=True)),
            "conflicts": dict(zip(server.names, conflicts.sum(axis=1).tolist(), strict=True)),
        }
        notes = [*state.notes, *[CAUTION] * _was_cautious(state, server)]
        return Findings(conflicts.astype(float), details, tuple(notes))

    def _tolerate(self, state: StratifiedState, server: Server) -> int:
        """How many Byzantine clients may be left among those that are kept."""
        return max(server.tolerate - len(state.excluded), 0) if self.defend else 0

    def _believe(self, state: StratifiedState, replies: Replies, server: Server) -> Reports:
        """Exclude those who contradict themselves or do harm, and limit the others' pull."""
        assert state.positives is not None
        rows, standing = server.roll.rows, state.standing
        usable = (state.positives <= rows).all(axis=1) & rows.any(axis=1)
        if self.defend:
            found = impossible_counts(state.positives, server)
            if state.commitments:
                state.commitments.enrol_latecomers(replies, state.parameters, server)
                found = state.commitments.check(replies, state.parameters, server) | found
                usable &= state.commitments.enrolled
            standing.conflicts[list(found), list(found)] = True
            _exclude(state, found, server)
        if not (usable := usable & state.kept).any():
            raise RunError("No client is left whose reports can be used.")

        tolerate, whitening = self._tolerate(state, server), state.solver.whitening
        reports = read_reports(replies, rows, usable, whitening, Noise.of(server.setup), tolerate)
        if not tolerate:
            standing.trust()
            state.evidence = {}
            return reports
        examination = examine(
            standing, reports, server, tolerate, state.schedule.leniency(state.step)
        )
        if not self.hedge:
            standing.mix[:], standing.hedges = 1, None
        _exclude(state, dict(list(examination.excluded.items())[:tolerate]), server)
        state.evidence = {
            i: why for i, why in examination.limited.items() if i not in state.excluded
        }
        return examination.reports


def _pace(server: Server) -> Pace:
    settings = server.setup.settings
    pace = PRIVATE if settings.privacy_epsilon else LINEAR if is_linear(server.setup) else NETWORK
    rate = settings.learning_rate or pace.learning_rate
    return replace(pace, steps=settings.rounds or pace.steps, learning_rate=rate)


def _exclude(state: StratifiedState, reasons: dict[int, str], server: Server) -> None:
    if newly := reasons.keys() - state.excluded.keys():
        state.excluded = reasons | state.excluded
        state.schedule.restart(state.step)
        _stop_certifying(
            state,
            f"{server.names[min(newly)]} was excluded. The bound must allow for its counts being "
            "the true ones, so remove it from the federation, tolerate one fewer, and train again",
        )


def _stop_certifying(state: StratifiedState, why: str) -> None:
    if state.certification:
        state.certification = None
        state.schedule.restart(state.step)
        state.notes.append(
            f"Training for the worst-case bound stopped, because {why}. "
            "The model was trained for the kept clients' reports instead."
        )


def _pose(state: StratifiedState, reports: Reports, server: Server, tolerate: int) -> Problem:
    """The pooled loss gradient, and the constraints on a step along it."""
    settings, rows = server.setup.settings, server.roll.rows
    heard = reports.rates.rows.any(axis=1)  # counts are examined only along with a report
    weights = state.standing.counts * state.kept * heard
    in_loss = weights if settings.weighting == "rows" else ratio(weights, rows.sum(axis=1))
    shares = stratum_shares(in_loss @ rows * state.standing.mix, server)
    influence = in_loss * (rows @ ratio(shares, in_loss @ rows)) * state.standing.kept[0]
    state.influence = np.where(heard, influence, state.influence) * state.kept
    gradient = shares @ reports.gradients.pool(in_loss[:, None])
    constraints = _constraints(state, reports, weights, server, tolerate)
    if state.step < UNCONSTRAINED_STEPS:
        constraints = replace(constraints, caps=np.zeros_like(constraints.caps))
    return Problem(gradient, constraints, settings.max_gap, reports.unit)


def _constraints(
    state: StratifiedState, reports: Reports, weights: Floats, server: Server, tolerate: int
) -> Constraints:
    if attempt := state.certification:
        assert state.positives is not None
        if constraints := attempt.constraints(reports, state.positives, weights, server):
            return constraints
        _stop_certifying(state, "too few clients hold one of the groups to bound its rate")
    setup, cells = server.setup, weights[:, None] * server.roll.rows
    shares = stratum_shares(cells.sum(axis=0), server)
    rates = reports.rates.pool(weights[:, None])[:, 0]
    doubted = tolerate if server.population is None else 0  # known shares confirm every group
    pairs = contrasts(shares, cells, rates, setup, doubted)
    if hedges := state.standing.hedges:
        pairs += hedges.contrasts(state.standing.separation, setup.settings.max_gap)
    if tolerate:
        hidden = hidden_gaps(pairs.weights, reports.rates, weights, tolerate)
        pairs = replace(pairs, slack=pairs.slack - hidden * pairs.confirmed)
    return pooled_constraints(pairs, reports, weights[:, None], setup.settings.max_gap)


def _was_cautious(state: StratifiedState, server: Server) -> bool:
    """Whether a hedge binds at the end, or the loss departs far from the reported mix."""
    assert state.positives is not None
    standing, rows = state.standing, server.roll.rows
    weights = standing.counts * state.kept * (state.positives <= rows).all(axis=1)
    rates = ratio(weights @ np.nan_to_num(state.positives), weights @ rows)
    if standing.hedges:
        hedges = standing.hedges.contrasts(standing.separation, server.setup.settings.max_gap)
        widest = (hedges.weights @ rates - hedges.slack)[hedges.slack > 0].max(initial=0)
        if widest > 0.8 * server.setup.settings.max_gap:
            return True
    return bool(standing.mix.min() < 0.7 * standing.mix.max())


def _finished(state: StratifiedState, problem: Problem, server: Server) -> bool:
    assert state.positives is not None
    schedule, step, target = state.schedule, state.step + 1, problem.target
    if not state.certification or beats_majority(state.positives, state.standing, server):
        schedule.consider(step, state.parameters, problem.constraints.gaps.max(initial=0), target)
    if schedule.met(step, target):
        return True
    if step >= schedule.most - schedule.usual:
        _stop_certifying(state, "no model was found that meets it and beats the majority class")
    return not state.certification and schedule.overdue(step)
