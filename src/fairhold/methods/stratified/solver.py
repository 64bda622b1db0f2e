"""Sequential quadratic programming, with an L-BFGS model of the Lagrangian's curvature."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fairhold.arrays import Floats, kernel

MEMORY = 20
RADIUS = 0.5
"""The longest step, in the starting metric: about one unit in a typical logit."""


@dataclass(frozen=True)
class Problem:
    """Lower the loss and close each excess, as far as its price makes that worth it."""

    gradient: Floats
    slopes: Floats
    """The gradient of each cell's smoothed rate."""
    cells: Floats
    """Each constraint's weights on the cells' rates."""
    excess: Floats
    prices: Floats
    solve: Callable[[Floats], Floats]
    """The starting metric's inverse."""


@dataclass
class Solver:
    """The pace halves when a step turns back on the last one (Kesten 1958), which stills both
    noise and a zigzag between constraints. No step needs a value of the loss, which could be forged.
    """

    pace: float = 1.0
    steps: list[Floats] = field(default_factory=list)
    changes: list[Floats] = field(default_factory=list)
    """The change in the Lagrangian's gradient over each step."""
    multipliers: Floats = field(default_factory=lambda: np.empty(0))
    pushes: Floats | None = None
    """Each cell's weight in the Lagrangian."""
    start: Floats | None = None
    gradient: Floats | None = None
    """Where the last step began, and the Lagrangian's gradient there."""

    def step(self, parameters: Floats, problem: Problem) -> tuple[Floats, float]:
        """The step, and the fall in the Lagrangian that it promises."""
        last = np.zeros_like(parameters) if self.start is None else parameters - self.start
        if self.pushes is not None:
            change = problem.gradient + np.tensordot(self.pushes, problem.slopes, 2) - self.gradient
            if last @ change > 0:
                self.steps = [*self.steps, last][-MEMORY:]
                self.changes = [*self.changes, change][-MEMORY:]
        jacobian = np.tensordot(problem.cells, problem.slopes, 2)
        directions = self._inverse(np.vstack([problem.gradient, jacobian]), problem.solve)
        free, closing = -directions[0], directions[1:]
        self.multipliers = multipliers = np.zeros(len(jacobian))
        _ascend(jacobian @ closing.T, problem.excess + jacobian @ free, problem.prices, multipliers)
        self.start, self.pushes = parameters, np.tensordot(multipliers, problem.cells, 1)
        self.gradient = gradient = problem.gradient + multipliers @ jacobian
        self.pace = self.pace / 2 if gradient @ last > 0 else min(self.pace * 2**0.5, 1)
        step = free - multipliers @ closing
        fall = max(float(-step @ gradient), 0)
        return self.pace * step * RADIUS / max(fall**0.5, RADIUS), self.pace * fall / 2

    def _inverse(self, vectors: Floats, solve: Callable[[Floats], Floats]) -> Floats:
        """Each row times the inverse Hessian, by the two-loop recursion (Nocedal 1980)."""
        pairs = [(s, y, 1 / (s @ y)) for s, y in zip(self.steps, self.changes, strict=True)]
        alongs = []
        for s, y, scale in reversed(pairs):
            alongs.append(scale * (vectors @ s))
            vectors = vectors - np.outer(alongs[-1], y)
        vectors = solve(vectors)
        for (s, y, scale), along in zip(pairs, reversed(alongs), strict=True):
            vectors = vectors + np.outer(along - scale * (vectors @ y), s)
        return vectors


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
