"""The server half: each round check, limit and step under the guarantee; then decide."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from fairhold.arrays import Floats, generator, ratio
from fairhold.errors import InputError, RunError
from fairhold.federation.messages import Clients, Fields, Request, Task
from fairhold.federation.method import Findings, Method, State
from fairhold.federation.release import DECISION
from fairhold.federation.server import Server
from fairhold.methods.stratified import decide
from fairhold.methods.stratified.check import Report, disprove
from fairhold.methods.stratified.guarantee import Pair, worst_pairs
from fairhold.methods.stratified.pool import Pool, pool
from fairhold.methods.stratified.solver import Solver
from fairhold.methods.stratified.tasks import HISTOGRAM, REPORT
from fairhold.metrics.bound import Claims
from fairhold.models.linear import Curvature, LinearModel
from fairhold.objectives.strata import by_label
from fairhold.settings import TrainingSettings

MOST_STEPS = 100
TOLERANCE = 0.02
"""Training has converged when a step promises this share of what sampling noise costs the fit.
It also aims this share of the target inside it, so as to land there."""
import os
TEMPERATURES = (0.05, float(os.environ.get('TC',1)))
REVERSED = (
    "The model that fits the other clients gives this one's negative rows clearly higher scores "
    "than its positive rows. Its label is probably coded the wrong way round: check its export."
)
LIMITED = (
    "Its reports are far from the others', so they count for {:.0%}. If it is honest, --trust it."
)


@dataclass(kw_only=True)
class StratifiedState(State):
    """Where the solver has got to, and what the clients have committed to."""

    threshold: float = 0.0
    temperature: float = TEMPERATURES[1]
    descent: Solver = field(default_factory=Solver)
    means: Floats | None = None
    """For a linear model, each cell's mean features, from the first report."""
    last: Report | None = None
    column: Floats | None = None
    """The last column of the loss's Hessian."""
    pushes: Floats | None = None
    """The weight of each cell's rate in the Lagrangian, at the last step."""
    weights: Floats = field(default_factory=lambda: np.ones(1))
    """Each client's weight in the model, as a share of what its rows would give it."""
    optimism: Floats | None = None
    covered: Floats | None = None
    """The share of each client's pull on the gaps that the constraints cover."""
    calibration: tuple[float, float] = (1.0, 0.0)
    constant: bool = False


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

    def steps(self, server: Server) -> int:
        return server.setup.noise.rounds or server.setup.settings.rounds or MOST_STEPS

    def start(self, server: Server) -> StratifiedState:
        settings, model = server.setup.settings, server.setup.model
        if (settings.select or settings.cost != 1) and not model.has_intercept:
            raise InputError("--select and --cost need a module whose last parameter is a bias.")
        return StratifiedState(
            parameters=model.initial(generator(settings.seed, "initial")),
            influence=np.zeros(len(server.names)),
            threshold=-float(np.log(settings.cost)),
        )

    def step(self, state: StratifiedState, server: Server) -> StratifiedState:
        report = _check(state, server)
        state.positives = report.positives
        claims = server.claims(REPORT, report.positives, state.disproved)
        usable = (claims.fewest == claims.most).all(axis=1) & claims.rows.any(axis=1)
        if not usable.any():
            raise RunError("No client is left whose reports can be used.")
        last, state.last = state.last, report
        gradients, slopes = (
            np.where(usable[:, None, None], each, 0) for each in (report.gradients, report.slopes)
        )
        report = replace(report, gradients=gradients, slopes=slopes)
        metric = _curvature(state.column, server).solve
        pooled = pool(report, state.means, usable, claims.sets, metric, server)
        _record(state, pooled, server)

        own = _at_reference(REPORT, state, server)
        means = pooled.mean(gradients)
        mix = _mix(pooled, means, own, claims, server)
        errors = mix * (1 - 2 * server.setup.strata.labels) @ means
        state.column = np.abs(errors) / 2 + np.finfo(float).eps
        curvature, rows = _curvature(state.column, server), mix.sum()
        gradient = mix @ means / rows
        if isinstance(model := server.setup.model, LinearModel):
            gradient += model.prior(state.parameters) / rows

        slopes = np.concatenate([slopes, own["rate_gradients"]]) / (4 * state.temperature)
        pairs, cells, excess, drift = _constrain(state, claims, own, pooled, slopes, mix, server)
        previous = state.parameters - (last.parameters if last else state.parameters)
        if state.pushes is not None:
            state.descent.learn(previous, gradient + np.tensordot(state.pushes, slopes, 2))
        step, multipliers, promise = state.descent.step(
            gradient,
            np.tensordot(cells, slopes, 2),
            excess,
            np.array([pair.price for pair in pairs]) * (last is not None),
            lambda vectors: rows * curvature.solve(vectors),
            previous,
        )
        state.pushes = np.tensordot(multipliers, cells, 1)
        settled = 2 * rows * promise * state.descent.pace <= TOLERANCE * curvature.freedom
        met = all(
            pair.excess <= 0 or push >= pair.price
            for pair, push in zip(pairs, multipliers, strict=True)
        )
        met &= abs(drift[0]) <= TOLERANCE / 10
        if (settled and met and last) or state.step + 1 >= self.steps(server):
            return _decide(state, pooled, mix, server)
        step *= server.setup.settings.learning_rate or 1
        _adapt(state, pooled, slopes, mix, claims, own, curvature, step, drift, server)
        state.parameters = state.parameters + step
        return state

    def finish(self, state: StratifiedState, server: Server) -> Findings:
        covered = np.ones(len(server.names)) if state.covered is None else state.covered
        limited = [each for each in np.argsort(covered).tolist() if covered[each] < 1]
        return Findings(
            limited=tuple(each for each in limited if each not in state.disproved),
            optimism=state.optimism,
            constant=state.constant,
            calibration=state.calibration,
        )


def _values(state: StratifiedState) -> Fields:
    return {"threshold": np.array(state.threshold), "temperature": np.array(state.temperature)}


def _check(state: StratifiedState, server: Server) -> Report:
    """Ask for the reports, and exclude the clients that they disprove."""
    clients, setup = len(server.names), server.setup
    replies = server.ask(REPORT, state.parameters, to=None, **_values(state))
    server.require_majority(replies, clients)
    fields = (replies.spread(name, clients, np.nan) for name in REPORT.shares)
    report = Report(state.parameters, state.threshold, *fields)
    if not state.parameters.any():
        state.means = report.gradients / (0.5 - setup.strata.labels[:, None])
    for client, reason in disprove(report, state.means, state.last, server).items():
        if client not in state.disproved:
            state.excluded[client] = reason
            state.disproved.append(client)
            state.descent = Solver()
    return report


def _record(state: StratifiedState, pooled: Pool, server: Server) -> None:
    state.excluded = {
        client: why for client, why in state.excluded.items() if client in state.disproved
    }
    state.excluded |= dict.fromkeys(np.flatnonzero(pooled.reversed).tolist(), REVERSED)
    state.weights = pooled.weights
    state.influence = pooled.within @ pooled.cells.sum(axis=0)
    state.evidence = {
        client: LIMITED.format(weight)
        for client, weight in enumerate(pooled.weights.tolist())
        if 0 < weight < 0.5 and client not in state.excluded
    }


def _curvature(column: Floats | None, server: Server) -> Curvature:
    model, rows = server.setup.model, server.roll.rows.sum()
    if isinstance(model, LinearModel) and column is not None:
        return model.curvature(column)
    return Curvature(lambda vectors: vectors / rows, 0.0)


def _at_reference(task: Task, state: StratifiedState, server: Server) -> Fields:
    """The task's answer on the reference rows, or zeros without any."""
    setup, rows = server.setup, server.anchors.reference
    request = Request(task.name, 0, state.parameters, setup.model.buffers, _values(state))
    if rows is None:
        return {
            name: np.zeros((1, *each.shape)) for name, each in task.form(setup, request).items()
        }
    return task.answer(Clients(setup, rows, rows, min_rows=1), request)


def _mix(pooled: Pool, means: Floats, own: Fields, claims: Claims, server: Server) -> Floats:
    """Each stratum's rows in the loss: the believed counts, unless an anchor gives the shares."""
    anchors, shares = server.anchors, pooled.cells.sum(axis=0)
    if anchors.population is not None:
        shares = anchors.population
    elif anchors.reference is not None and anchors.labelled:
        shares = anchors.reference.mass[0]
    elif anchors.reference is not None:
        # A group's mean score lies between its two labels' means, in the ratio of their shares.
        sizes, counted = by_label(anchors.reference.mass[0])[:, 0], by_label(shares)
        low, high = by_label(means[:, -1] + server.setup.strata.labels).T
        score, noise = by_label(own["gradients"][0, :, -1])[:, 0], ratio(1, sizes, 1)
        reported = ratio(counted[:, 1], counted.sum(axis=1))
        rate = ((high - low) * (score - low) + noise * reported) / ((high - low) ** 2 + noise)
        shares = (sizes[:, None] * np.column_stack([1 - rate, rate]).clip(0, 1)).ravel()
    shares = shares * pooled.within.any(axis=0)
    rows = pooled.weights @ claims.people.sum(axis=1)
    return ratio(shares, shares.sum()) * rows


def _pairs(
    state: StratifiedState, claims: Claims, reference: Floats, server: Server, most: int = 1
) -> tuple[list[Pair], Floats]:
    optimism = np.zeros((len(server.names) + 1, 1)) if state.optimism is None else state.optimism
    own = None
    if server.anchors.reference is not None:
        own = replace(server.reference_claims(reference), optimism=optimism[-1:])
    return worst_pairs(replace(claims, optimism=optimism[:-1]), own, server, most)


def _constrain(
    state: StratifiedState,
    claims: Claims,
    own: Fields,
    pooled: Pool,
    slopes: Floats,
    mix: Floats,
    server: Server,
) -> tuple[list[Pair], Floats, Floats, tuple[float, Floats]]:
    pairs, state.covered = _pairs(state, claims, own["positives"], server, 16)
    cells = np.array([pair.cells for pair in pairs]).reshape(-1, *slopes.shape[:2])
    cells[:, :-1] = pooled.spread(cells[:, :-1])
    excess = np.array([pair.excess + TOLERANCE * pair.room for pair in pairs])
    overall = np.vstack([pooled.within * mix / mix.sum(), np.zeros_like(mix)])
    off = 0.0
    if share := server.setup.settings.select:
        off = float(np.sum(overall[:-1] * ratio(claims.most, claims.rows))) - share
        along = ratio(np.tensordot(cells, slopes[..., -1], 2), np.sum(overall * slopes[..., -1]))
        cells, excess = cells - along[:, None, None] * overall, excess - along * off
    return pairs, cells, excess, (off, overall)


def _adapt(
    state: StratifiedState,
    pooled: Pool,
    slopes: Floats,
    mix: Floats,
    claims: Claims,
    own: Fields,
    curvature: Curvature,
    step: Floats,
    drift: tuple[float, Floats],
    server: Server,
) -> None:
    off, overall = drift
    slope = np.tensordot(overall, slopes, 2)
    rate = float(np.sum(overall[:-1] * ratio(claims.most, claims.rows)))
    if isinstance(server.setup.model, LinearModel):
        assert state.pushes is not None and state.column is not None
        reference = server.anchors.reference
        labels, rows = server.setup.strata.labels, mix.sum()
        sizes = np.vstack([mix, np.ones_like(mix) if reference is None else reference.counts[0]])
        pushes = ratio(np.vstack([state.pushes[:-1].sum(axis=0), state.pushes[-1]]) * rows, sizes)
        pushes = pushes / (6 * state.temperature) + np.outer([1, 0], 0.5 - labels)
        density = np.vstack([pooled.mean(slopes[:-1, :, -1:])[:, 0], slopes[-1, :, -1]])
        optimism = curvature.freedom / state.column[-1] * density * pushes
        state.optimism = np.repeat(optimism, [len(server.names), 1], axis=0)
    if slope[-1] > 0:
        if server.setup.settings.select:
            state.threshold += float(
                slope @ step / slope[-1]
                + np.clip(state.descent.pace * off / slope[-1], -1, 1) * bool(state.step)
            )
        if state.step and 0 < rate < 1:
            wanted = float(os.environ.get('CV',1.5))*min(rate, 1 - rate) / (4 * slope[-1])
            state.temperature = float(np.clip(np.sqrt(state.temperature * wanted), *TEMPERATURES))


def _decide(state: StratifiedState, pooled: Pool, mix: Floats, server: Server) -> StratifiedState:
    state.done, setup = True, server.setup
    if not setup.model.has_intercept:
        return state
    replies = server.ask(HISTOGRAM, state.parameters, to=None, **_values(state))
    server.require_majority(replies, len(server.names))
    counts, own = (
        replies.spread("scores", len(server.names), np.nan),
        _at_reference(HISTOGRAM, state, server),
    )
    assert state.positives is not None
    counts[..., DECISION] = state.positives
    sets = server.claims(REPORT, state.positives, state.disproved).sets
    survival = decide.pooled_survival(counts, pooled, sets, server)

    def pairs_at(place: int) -> tuple[list[Pair], Floats]:
        claims = server.claims(REPORT, counts[..., place], state.disproved)
        return _pairs(state, claims, own["scores"][..., place], server)

    def penalty(place: int) -> float:
        return sum(pair.price * max(pair.excess, 0) for pair in pairs_at(place)[0])

    chosen = decide.choose(survival, mix, pooled, sets, penalty, server)
    slope, intercept = decide.calibrate(survival, mix, setup.strata.labels)
    parameters = state.parameters.copy()
    if np.isinf(chosen):
        parameters[:], state.constant = 0, True
        parameters[-1] = -np.sign(chosen)
        negatives, positives = by_label(mix).sum(axis=0) + 1
        state.calibration = 0.0, float(np.log(positives / negatives))
    else:
        parameters[-1] -= state.threshold + chosen
        state.calibration = slope, intercept + slope * chosen
        state.covered = pairs_at(int(decide.GRID.searchsorted(chosen)))[1]
    state.parameters = parameters
    return state
