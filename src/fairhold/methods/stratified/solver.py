"""Sequential quadratic programming, with an L-BFGS model of the Lagrangian's curvature."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fairhold.arrays import Floats, kernel

MEMORY = 20
PACE_GROWTH = 1.3
RADIUS = 0.5
"""The longest step, in the starting metric: about one unit in a typical logit."""


@dataclass
class Solver:
    """The pace halves when a step turns back on the last one (Kesten 1958), which stills both
    noise and a zigzag between two constraints. It needs no value of the loss, which could be
    forged."""

    steps: list[Floats] = field(default_factory=list)
    changes: list[Floats] = field(default_factory=list)
    """The change in the Lagrangian's gradient over each step."""
    pace: float = 1.0
    pushed: Floats | None = None
    """The Lagrangian's gradient where the last step began."""

    def learn(self, step: Floats, gradient: Floats) -> None:
        """Take in the Lagrangian's gradient where the last step ended."""
        if self.pushed is not None and step @ (change := gradient - self.pushed) > 0:
            self.steps, self.changes = (
                [*self.steps, step][-MEMORY:],
                [*self.changes, change][-MEMORY:],
            )

    def step(
        self,
        gradient: Floats,
        jacobian: Floats,
        excess: Floats,
        prices: Floats,
        solve: Callable[[Floats], Floats],
        last: Floats,
    ) -> tuple[Floats, Floats, float]:
        """The step that lowers the loss and closes each excess, to first order; its multipliers;
        and the fall in the Lagrangian that a whole step promises."""
        directions = self._inverse(np.vstack([gradient, jacobian]), solve)
        multipliers = np.zeros(len(excess))
        _ascend(jacobian @ directions[1:].T, excess - jacobian @ directions[0], prices, multipliers)
        self.pushed = gradient + multipliers @ jacobian
        step = -directions[0] - multipliers @ directions[1:]
        turned = self.pushed @ last > 0
        self.pace = self.pace / 2 if turned else min(self.pace * PACE_GROWTH, 1)
        promise = max(float(-step @ self.pushed), 0)
        return self.pace * step * min(1, RADIUS / (np.sqrt(promise) or 1)), multipliers, promise / 2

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
