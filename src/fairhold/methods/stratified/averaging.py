"""What the solver does about the noise that protected clients add to their vectors."""

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.federation.server import Server
from fairhold.methods.stratified.solver import Problem, Solver
from fairhold.methods.stratified.tasks import REPORT, steepest


def deviation(server: Server, field: str = "gradients", coordinate: int | None = None) -> float:
    """Of the noise on one coordinate of a cell's sum, or on average."""
    each = np.ravel(server.setup.noise.sums(REPORT.name, field))
    return float(each.mean() if coordinate is None else each[coordinate])


def averaged(problem: Problem, earlier: Floats | None, solver: Solver, server: Server) -> Problem:
    """The problem with a running mean of the slopes, and with the bias of their noise removed."""
    rows, fresh, slopes = server.roll.mass, solver.pace / 2, problem.slopes
    slopes = slopes if earlier is None else earlier + fresh * (slopes - earlier)
    probe = server.random("probe").choice([-1, 1], len(problem.gradient))
    trace = float(probe @ problem.curvature.solve(probe))  # Hutchinson's (1989) estimate
    # Counts are surer than vectors, so a gap may be closed faster than the loss is lowered.
    excess = problem.excess / np.sqrt(solver.pace)
    if solver.last and len(excess):  # a push along a slope's own noise only seems to close a gap
        variances = ratio(deviation(server, "rate_gradients") * steepest(server.setup), rows) ** 2
        variances = server.setup.strata.per_entry(variances)
        seeming = np.tensordot(problem.cells, solver.last[1] * variances, 2)
        excess += fresh / (2 - fresh) * problem.rows * trace * seeming
    noise = deviation(server) ** 2 * np.count_nonzero(rows) * trace / problem.rows
    return problem._replace(slopes=slopes, excess=excess, noise=float(noise))
