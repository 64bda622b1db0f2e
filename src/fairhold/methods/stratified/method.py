"""The server half: in each round check, limit and step under the guarantee; then decide."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fairhold.arrays import Floats, generator, ratio
from fairhold.errors import InputError
from fairhold.federation.messages import Setup
from fairhold.federation.method import Findings, Method
from fairhold.federation.server import Server
from fairhold.methods.stratified import sketched
from fairhold.methods.stratified.averaging import averaged, deviation
from fairhold.methods.stratified.check import Report, committed_means, disprove
from fairhold.methods.stratified.decide import decide
from fairhold.methods.stratified.guarantee import TOLERANCE, optimism, worst_pairs
from fairhold.methods.stratified.pool import Pool, pool
from fairhold.methods.stratified.sketches import COMMIT, COUNT, SKETCH
from fairhold.methods.stratified.solver import Problem, Solver
from fairhold.methods.stratified.state import Candidate, StratifiedState
from fairhold.methods.stratified.tasks import HISTOGRAM, REPORT, steered
from fairhold.metrics.bound import BATCH, Claims
from fairhold.models import MODELS
from fairhold.models.linear import Curvature, LinearModel
from fairhold.settings import TrainingSettings

MOST_STEPS = 100
LARGE = 100_000
"""A network of more parameters is trained on sketches, unless the option `sketch` says not."""
DAMPING = 10.0
"""Added noise moves a weight by at most the inverse of this in a step, at one deviation."""


@dataclass(frozen=True)
class Stratified(Method[StratifiedState]):
    """Meet the fairness target whichever f clients lie."""

    sketch: bool | None = None
    """Train on mini-batches, and examine sketches of the gradients. By default, if it is large."""

    state_type: ClassVar = StratifiedState
    tasks = (REPORT, HISTOGRAM)
    exact_tasks = (COUNT, COMMIT, SKETCH)

    def check(self, settings: TrainingSettings) -> None:
        if settings.participation < 1 or settings.local_epochs > 1 or settings.local_steps:
            raise InputError(
                "stratified examines every client's gradient in every round, so it has no client "
                "sampling, local epochs or local steps."
            )
        if settings.select and settings.cost != 1:
            raise InputError("--select and --cost each set the operating point. Give one of them.")
        if settings.model in MODELS and not self.sketch:
            _refuse_descent(settings)

    def sketches(self, setup: Setup) -> bool:
        """Whether the model is trained on sketches."""
        if self.sketch is None:
            return not isinstance(setup.model, LinearModel) and setup.model.size > LARGE
        return self.sketch

    def steps(self, server: Server) -> int:
        usual = sketched.STEPS if self.sketches(server.setup) else MOST_STEPS
        return server.setup.noise.rounds or server.setup.settings.rounds or usual

    def start(self, server: Server) -> StratifiedState:
        settings, model = server.setup.settings, server.setup.model
        _refuse_unsuited(server, self.sketches(server.setup))
        parameters = model.initial(generator(settings.seed, "initial"))
        return StratifiedState(
            parameters=parameters,
            influence=np.zeros(len(server.names)),
            threshold=float(np.log(1 / settings.cost)),
            descent=Solver(pace=min(settings.learning_rate or 1.0, 1.0)),
            start=None if isinstance(model, LinearModel) else parameters,
        )

    def step(self, state: StratifiedState, server: Server) -> StratifiedState:
        steps, sketches = self.steps(server), self.sketches(server.setup)
        report, pooled = (sketched.advance if sketches else _advance)(state, server, steps)
        if state.done or state.step + 1 >= steps or not pooled.mix.any():
            decision = decide(state, report, pooled, COUNT if sketches else REPORT, server)
            state.done, (state.parameters, state.calibration, state.covered) = True, decision
        return state

    def finish(self, state: StratifiedState, server: Server) -> Findings:
        covered = np.ones(len(server.names)) if state.covered is None else state.covered
        limited = (each for each in np.argsort(covered).tolist() if covered[each] < 1)
        return Findings(
            limited=tuple(each for each in limited if each not in state.disproved),
            optimism=state.optimism,
            constant=state.done and state.covered is None,
            calibration=state.calibration,
        )


def _refuse_unsuited(server: Server, sketches: bool) -> None:
    settings, model = server.setup.settings, server.setup.model
    linear = isinstance(model, LinearModel)
    if (settings.select or settings.cost != 1) and not model.has_intercept:
        raise InputError("--select and --cost need a module whose last parameter is a bias.")
    if server.anchors.reference is not None and not linear:
        raise InputError("--reference needs the additive or the logistic model.")
    if sketches and linear:
        raise InputError("stratified.sketch is for networks. Add --model mlp, or a torch module.")
    if sketches and settings.select:
        raise InputError("--select needs whole gradients. Add --option stratified.sketch=false.")
    if not sketches:
        _refuse_descent(settings)


def _refuse_descent(settings: TrainingSettings) -> None:
    if settings.momentum or settings.weight_decay or settings.constant_rate:
        raise InputError(
            "stratified has client momentum, weight decay and a constant rate only on a network's "
            "mini-batches. Add --option stratified.sketch=true."
        )


def _advance(state: StratifiedState, server: Server, steps: int) -> tuple[Report, Pool]:
    """Examine the present model, and step from it unless training is done."""
    setup, last, report = server.setup, state.last, _check(state, server)
    claims = server.claims(REPORT, report.positives, state.disproved)
    metric = state.descent.inverse(_curvature(state, server))
    pooled = pool(report, last or report, state.usable(claims), claims.sets, metric, server)
    state.record(pooled, setup.strata.classes)
    if not pooled.mix.any():
        return report, pooled
    problem, excess = _pose(state, claims, pooled, last is None, server)
    step, multipliers, promise = state.descent.step(state.parameters, problem)
    closed = last is not None and bool(((excess <= 0) | (multipliers >= problem.prices)).all())
    if last is not None and (excess <= 0).all():
        state.feasible = Candidate(report.parameters, report.positives, pooled.reference_yeses)
    state.done = _converged(state, problem, promise, closed, server) or state.step + 1 >= steps
    if state.done:
        return report, pooled
    if state.column is not None and state.descent.last and setup.constraints:
        leverage = problem.curvature.freedom / state.column[-setup.model.outputs :].sum()
        state.optimism = optimism(pooled, state.descent.last[1], leverage, server)
    if setup.settings.select:
        state.threshold += state.selection.follow(step, pooled)
    state.parameters = state.parameters + step
    return report, pooled


def _check(state: StratifiedState, server: Server) -> Report:
    """Ask for the reports, and exclude the clients that they disprove."""
    clients = len(server.names)
    replies = server.ask(REPORT, state.parameters, threshold=state.threshold)
    server.require_majority(replies, clients)
    gradients, positives = (
        replies.spread(each, clients, np.nan) for each in ("gradients", "positives")
    )
    slopes, outputs = gradients[..., :0], server.setup.model.outputs
    if steered(server.setup):
        slopes = replies.spread("rate_gradients", clients, np.nan)
    means = state.last.means if state.last else np.full_like(gradients[..., ::outputs], np.nan)
    if isinstance(server.setup.model, LinearModel) and not state.parameters.any():
        means = committed_means(gradients, server.setup.strata)
    errors, rounds = gradients[..., -outputs:].reshape(clients, -1), 1
    if state.last and deviation(server):
        earlier, rounds = state.last.errors, state.last.rounds + 1
        errors = np.where(np.isnan(earlier), errors, earlier + (errors - earlier) / rounds)
    fields = gradients, slopes, positives, means, errors
    report = Report(state.parameters, state.threshold, *fields, rounds)
    for client, reason in disprove(report, state.last, server).items():
        if client not in state.disproved:
            state.excluded[client], state.descent = reason, Solver()
            state.disproved.append(client)
    state.last, state.positives = report, report.positives
    return report


def _curvature(state: StratifiedState, server: Server) -> Curvature:
    """A network starts from the identity metric, and has a unit prior: without one, it diverges on
    rows that it can separate."""
    model, roll = server.setup.model, server.roll
    if not isinstance(model, LinearModel) or state.column is None:
        prior = np.zeros_like if state.start is None else np.asarray
        return Curvature(lambda vectors: vectors / roll.rows.sum(), 0.0, prior)
    damping = DAMPING * deviation(server) * np.count_nonzero(roll.rows) ** 0.5 * state.descent.pace
    return model.curvature(state.column, state.parameters, float(damping))


def _pose(
    state: StratifiedState, claims: Claims, pooled: Pool, first: bool, server: Server
) -> tuple[Problem, Floats]:
    """This round's problem, which aims inside the limits, and each excess over the limit itself."""
    setup, rows, yeses = server.setup, pooled.mix.sum(), pooled.reference_yeses
    if isinstance(setup.model, LinearModel):  # for a calibrated model, E|σ(z) - y| = 2σ'(z)
        table = pooled.gradients.reshape(len(setup.strata), -1, setup.model.outputs)
        column = np.einsum("s,sk,sjk->jk", pooled.mix, 0.5 - setup.strata.right, table)
        column[-1] = np.maximum(column[-1], 1)
        state.column = column.ravel()
    pairs, state.covered = worst_pairs(claims, yeses, pooled, state.optimism, server, BATCH)
    # At first everyone has the same answer, and the gaps say nothing.
    excess, room, prices, cells = (each[: 0 if first else None] for each in pairs[:4])
    cells = cells[..., : pooled.slopes.shape[1]]  # with no target there are neither
    aimed = excess + TOLERANCE * room
    if (share := setup.settings.select) and not first:
        rate = np.sum(pooled.overall * ratio(claims.most, claims.rows))
        state.selection.observe(float(rate) - share)
        cells, aimed = state.selection.restate(cells, aimed, pooled)
    gradient, curvature = pooled.mix @ pooled.gradients / rows, _curvature(state, server)
    if state.start is not None:
        gradient -= curvature.prior(state.start) / rows
    changes = pooled.mix @ pooled.changes[0] / rows, pooled.changes[1]
    problem = Problem(gradient, rows, curvature, pooled.slopes, cells, aimed, prices, changes)
    if deviation(server):
        problem = averaged(problem, state.slopes, state.descent, server)
        state.slopes = problem.slopes
    return problem, excess


def _converged(
    state: StratifiedState, problem: Problem, promise: float, closed: bool, server: Server
) -> bool:
    """Noise hides convergence, so it is averaged over a third to a half of the most steps."""
    if share := server.setup.settings.select:
        closed &= (
            abs(state.selection.surplus) <= TOLERANCE * min(share, 1 - share) + 1 / problem.rows
        )
    if problem.noise:
        return not server.setup.noise.rounds and state.step >= MOST_STEPS // (3 if closed else 2)
    settled = 2 * problem.rows * promise <= TOLERANCE * problem.curvature.freedom
    return settled and (closed or state.descent.pace < TOLERANCE)
