"""Sequential quadratic programming, with an L-BFGS model of the Lagrangian's curvature."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fairhold.arrays import Floats, kernel
from fairhold.models.linear import Curvature

MEMORY = 20
RADIUS = 0.5
"""The longest step, in the starting metric: about one unit in a typical logit."""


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


@dataclass
class Solver:
    """The pace halves when a step turns back on the last (Kesten 1958), which stills both noise
    and a zigzag between constraints. No step needs a value of the loss, which could be forged."""

    pace: float = 1.0
    steps: list[Floats] = field(default_factory=list)
    changes: list[Floats] = field(default_factory=list)
    """The change over each step in the Lagrangian's gradient, without the prior."""
    last: tuple[Floats, Floats, Floats] | None = None
    """Where the last step began, that gradient there, and each cell's weight in the Lagrangian."""

    def step(self, parameters: Floats, problem: Problem) -> tuple[Floats, Floats, float]:
        """The step, its multipliers, and the fall in the Lagrangian that it promises."""
        taken = np.zeros_like(parameters)
        if self.last:
            taken = parameters - self.last[0]
            change = problem.gradient + np.tensordot(self.last[2], problem.slopes, 2) - self.last[1]
            if taken @ change > 0:
                self.steps = [*self.steps, taken][-MEMORY:]
                self.changes = [*self.changes, change][-MEMORY:]
        jacobian = np.tensordot(problem.cells, problem.slopes, 2)
        prior = problem.curvature.prior(parameters) / problem.rows
        directions = self._inverse(np.vstack([problem.gradient + prior, jacobian]), problem)
        free, closing, multipliers = -directions[0], directions[1:], np.zeros(len(jacobian))
        _ascend(jacobian @ closing.T, problem.excess + jacobian @ free, problem.prices, multipliers)
        gradient = problem.gradient + multipliers @ jacobian
        self.last = parameters, gradient, np.tensordot(multipliers, problem.cells, 1)
        self.pace = paced(self.pace, turned=float((gradient + prior) @ taken) > 0)
        step = free - multipliers @ closing
        fall = max(float(-step @ (gradient + prior)), 0)
        return self.pace * step * RADIUS / max(fall**0.5, RADIUS), multipliers, self.pace * fall / 2

    def _inverse(self, vectors: Floats, problem: Problem) -> Floats:
        """Each row times the inverse Hessian, by the two-loop recursion (Nocedal 1980)."""
        steps, changes = np.reshape([self.steps, self.changes], (2, -1, vectors.shape[1]))
        changes = changes + problem.curvature.prior(steps) / problem.rows
        # Each loop is a triangular system in the products of the steps and the changes.
        products = np.triu(steps @ changes.T)
        first = np.linalg.solve(products, steps @ vectors.T)
        vectors = problem.rows * problem.curvature.solve(vectors - first.T @ changes)
        second = np.diag(products)[:, None] * first - changes @ vectors.T
        return np.asarray(vectors + np.linalg.solve(products.T, second).T @ steps)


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
