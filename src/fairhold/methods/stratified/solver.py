"""Sequential quadratic programming, with an L-BFGS model of the Lagrangian's curvature."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fairhold.arrays import Floats, kernel
from fairhold.models.linear import Curvature

MEMORY = 20
AVERAGING = 4
RADIUS = 0.5
"""The longest step, in the starting metric: about one unit in a typical logit."""


Metric = Callable[[Floats], Floats]
"""Multiplies vectors by an inverse Hessian."""


class Problem(NamedTuple):
    """Lower the mean loss and close each excess, as far as its price makes that worth it."""

    gradient: Floats
    rows: float
    curvature: Curvature
    slopes: Floats
    """The gradient of each cell's smoothed rate."""
    cells: Floats
    """Each constraint's weights on the cells' rates."""
    excess: Floats
    prices: Floats
    changes: tuple[Floats, Floats]
    """How `gradient` and `slopes` changed over the last step."""
    noise: float = 0.0
    """The fall that added noise alone seems to promise."""


@dataclass
class Solver:
    """The pace halves when a step turns back on the last (Kesten 1958), which stills both noise
    and a zigzag between constraints. No step needs a value of the loss, which could be forged."""

    pace: float = 1.0
    steps: list[Floats] = field(default_factory=list)
    changes: list[Floats] = field(default_factory=list)
    """The change over each step in the summed Lagrangian's gradient, without the prior."""
    last: tuple[Floats, Floats] | None = None
    """Where the last step began, and each cell's weight in the Lagrangian."""
    taken: int = 0

    def step(self, parameters: Floats, problem: Problem) -> tuple[Floats, Floats, float]:
        """The step, its multipliers, and the fall in the Lagrangian that it promises."""
        taken = np.zeros_like(parameters)
        if self.last:
            taken = parameters - self.last[0]
            bend = np.tensordot(self.last[1], problem.changes[1], 2)
            # Only the loss is convex, and the constraints must not cancel or blur its curvature.
            change = problem.changes[0] + bend * (taken @ bend > 0 and not problem.noise)
            seen = problem.rows * change @ problem.curvature.solve(change)
            if taken @ change > 0 and seen > 4 * problem.noise:  # twice what two draws differ by
                self.steps = [*self.steps, taken][-MEMORY:]
                self.changes = [*self.changes, problem.rows * change][-MEMORY:]
        jacobian = np.tensordot(problem.cells, problem.slopes, 2)
        prior = problem.curvature.prior(parameters) / problem.rows
        wanted = problem.rows * np.vstack([problem.gradient + prior, jacobian])
        directions = self.inverse(problem.curvature)(wanted)
        free, closing, multipliers = -directions[0], directions[1:], np.zeros(len(jacobian))
        _ascend(jacobian @ closing.T, problem.excess + jacobian @ free, problem.prices, multipliers)
        gradient = problem.gradient + multipliers @ jacobian
        self.last = parameters, np.tensordot(multipliers, problem.cells, 1)
        self.pace = paced(self.pace, turned=float((gradient + prior) @ taken) > 0)
        self.taken += 1
        if problem.noise:  # a harmonic pace averages it out (Robbins and Monro 1951)
            self.pace = max(self.pace, AVERAGING / (AVERAGING + self.taken))
        step = free - multipliers @ closing
        fall = max(float(-step @ (gradient + prior)), 0)
        return self.pace * step * RADIUS / max(fall**0.5, RADIUS), multipliers, self.pace * fall / 2

    def inverse(self, curvature: Curvature) -> Metric:
        """What multiplies vectors by the summed loss's inverse Hessian (Byrd et al. 1994)."""
        if not self.steps:
            return curvature.solve
        steps = np.array(self.steps)
        changes = self.changes + curvature.prior(steps)
        products = np.triu(steps @ changes.T)
        inverse = np.linalg.inv(products)

        def solve(vectors: Floats) -> Floats:
            first = vectors @ steps.T @ inverse.T
            vectors = curvature.solve(vectors - first @ changes)
            second = (first * np.diag(products) - vectors @ changes.T) @ inverse
            return np.asarray(vectors + second @ steps)

        return solve


def paced(pace: float, *, turned: bool) -> float:
    """The next pace: half as much after a turn, which two straight steps make good."""
    return pace / 2 if turned else min(pace * 2**0.5, 1)


@kernel
def _ascend(gram: Floats, excess: Floats, caps: Floats, multipliers: Floats) -> None:
    """Maximise excess·λ - λᵀ·gram·λ / 2 over 0 <= λ <= caps, one coordinate at a time."""
    for _ in range(200):
        for i in range(len(excess)):
            if gram[i, i] > 1e-12:
                left = excess[i]
                for j in range(len(excess)):
                    left -= gram[i, j] * multipliers[j]
                multipliers[i] = min(max(multipliers[i] + left / gram[i, i], 0.0), caps[i])
