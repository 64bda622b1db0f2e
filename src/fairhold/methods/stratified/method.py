"""The server half: in each round check, limit and step under the guarantee; then decide."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from fairhold.arrays import Bools, Floats, generator, ratio
from fairhold.errors import InputError, RunError
from fairhold.federation.method import Findings, Method, State
from fairhold.federation.server import Server
from fairhold.methods.stratified.averaging import averaged, deviation
from fairhold.methods.stratified.check import Report, committed_means, disprove
from fairhold.methods.stratified.decide import Decision, constant, decide
from fairhold.methods.stratified.guarantee import optimism, worst_pairs
from fairhold.methods.stratified.pool import Pool, pool
from fairhold.methods.stratified.selection import Selection
from fairhold.methods.stratified.solver import Problem, Solver
from fairhold.methods.stratified.tasks import HISTOGRAM, REPORT, steered
from fairhold.metrics.bound import BATCH, Claims
from fairhold.metrics.calibration import UNCHANGED, Calibration
from fairhold.models.linear import Curvature, LinearModel
from fairhold.settings import TrainingSettings

MOST_STEPS = 100
TOLERANCE = 0.02
"""Training has converged when a step promises this share of the loss that sampling noise costs. It
also aims this share of the target inside it, and comes this near to a share that is selected."""
DAMPING = 10.0
"""Added noise moves a weight by at most the inverse of this in a step, at one deviation."""
REVERSED = (
    "The model that fits the other clients gives its negative rows clearly higher scores than its "
    "positive rows. Its label is probably reversed: check how its table codes it."
)
LIMITED = (
    "Its reports are far from the others', so they count for {:.0%}. If it is honest, --trust it."
)


@dataclass(kw_only=True)
class StratifiedState(State):
    """What the clients have committed to, and where the solver has got to."""

    threshold: float = 0.0
    selection: Selection = field(default_factory=Selection)
    descent: Solver = field(default_factory=Solver)
    last: Report | None = None
    slopes: Floats | None = None
    """A running mean of the cells' slopes, where they are noisy."""
    column: Floats | None = None
    """The column of the loss's Hessian for each logit's intercept."""
    covered: Floats | None = None
    """The share of each client's pull on the gaps that the constraints cover."""
    reversed: list[int] = field(default_factory=list)
    optimism: Floats | None = None
    calibration: Calibration = UNCHANGED


@dataclass(frozen=True)
class Stratified(Method[StratifiedState]):
    """Meet the fairness target whichever f clients lie."""

    state_type: ClassVar = StratifiedState
    tasks = (REPORT, HISTOGRAM)

    def check(self, settings: TrainingSettings) -> None:
        if settings.participation < 1 or settings.momentum or settings.local_epochs > 1:
            raise InputError(
                "stratified examines every client's gradient in every round, so it has no client "
                "sampling, client momentum or local epochs."
            )
        if settings.select and settings.cost != 1:
            raise InputError("--select and --cost each set the operating point. Give one of them.")

    def steps(self, server: Server) -> int:
        return server.setup.noise.rounds or server.setup.settings.rounds or MOST_STEPS

    def start(self, server: Server) -> StratifiedState:
        settings, model = server.setup.settings, server.setup.model
        if (settings.select or settings.cost != 1) and not model.has_intercept:
            raise InputError("--select and --cost need a module whose last parameter is a bias.")
        if server.anchors.reference is not None and not isinstance(model, LinearModel):
            raise InputError("--reference needs the additive or the logistic model.")
        return StratifiedState(
            parameters=model.initial(generator(settings.seed, "initial")),
            influence=np.zeros(len(server.names)),
            threshold=float(np.log(1 / settings.cost)),
            descent=Solver(pace=min(settings.learning_rate or 1.0, 1.0)),
        )

    def step(self, state: StratifiedState, server: Server) -> StratifiedState:
        last, report = state.last, _check(state, server)
        claims = server.claims(REPORT, report.positives, state.disproved)
        usable, metric = _usable(state, claims), state.descent.inverse(_curvature(state, server))
        pooled = pool(report, last or report, usable, claims.sets, metric, server)
        _record(state, pooled)
        if not pooled.mix.any():  # no cell is large enough to send a vector
            if not (usable.any() and server.setup.model.has_intercept):
                raise RunError("No client has enough rows of any group and label to report on.")
            mix = usable @ server.roll.mass
            commonest = server.setup.strata.by_label(mix).sum(axis=0).argmax()
            return _end(state, constant(int(commonest), mix, server))

        problem, excess = _pose(state, claims, pooled, last is None, server)
        step, multipliers, promise = state.descent.step(state.parameters, problem)
        closed = last is not None and bool(((excess <= 0) | (multipliers >= problem.prices)).all())
        if _converged(state, problem, promise, closed, server) or state.step + 1 >= self.steps(
            server
        ):
            if not server.setup.model.has_intercept:
                return _end(state, Decision(state.parameters, state.calibration, state.covered))
            decision = decide(report, pooled, state.optimism, state.disproved, server)
            return _end(state, decision)

        if state.column is not None and state.descent.last and server.setup.constraints:
            leverage = problem.curvature.freedom / state.column[-server.setup.model.outputs :].sum()
            state.optimism = optimism(pooled, state.descent.last[1], leverage, server)
        if server.setup.settings.select:
            state.threshold += state.selection.follow(step, pooled)
        state.parameters = state.parameters + step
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


def _usable(state: StratifiedState, claims: Claims) -> Bools:
    usable = np.asarray((claims.fewest == claims.most).all(axis=1) & claims.rows.any(axis=1))
    usable[[client for client in state.excluded if client not in state.reversed]] = False
    return usable


def _record(state: StratifiedState, pooled: Pool) -> None:
    """Only proof excludes for good. A reversed label is judged afresh in each round."""
    for client in set(state.reversed) - set(state.disproved):
        del state.excluded[client]
    state.reversed = np.flatnonzero(pooled.reversed).tolist()
    state.excluded |= dict.fromkeys(state.reversed, REVERSED)
    state.influence = pooled.within @ pooled.mix
    state.evidence = {
        client: LIMITED.format(weight)
        for client, weight in enumerate(pooled.weights.tolist())
        if 0 < weight < 1 / 2 and client not in state.excluded
    }


def _curvature(state: StratifiedState, server: Server) -> Curvature:
    """A network has no prior, and its starting metric is the identity."""
    model, roll = server.setup.model, server.roll
    if not isinstance(model, LinearModel) or state.column is None:
        return Curvature(lambda vectors: vectors / roll.rows.sum(), 0.0)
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
    excess, room, prices, cells = (each[: 0 if first else None] for each in pairs)
    cells = cells[..., : pooled.slopes.shape[1]]  # with no target there are neither
    aimed = excess + TOLERANCE * room
    if (share := setup.settings.select) and not first:
        rate = np.sum(pooled.overall * ratio(claims.most, claims.rows))
        state.selection.observe(float(rate) - share)
        cells, aimed = state.selection.restate(cells, aimed, pooled)
    gradient, curvature = pooled.mix @ pooled.gradients / rows, _curvature(state, server)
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


def _end(state: StratifiedState, decision: Decision) -> StratifiedState:
    state.done, (state.parameters, state.calibration, state.covered) = True, decision
    return state
