"""Local model poisoning (Fang, Cao, Jia and Gong 2020), against Krum and the trimmed mean."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fairhold.arrays import Floats
from fairhold.attacks.tools.vectors import SpreadAttack, Vectors

SMALLEST_STEP = 1e-5


def krum_step(honest: Floats, direction: Floats, attackers: int, f: int) -> float:
    """λ, halved from the article's upper bound until Krum picks an attacker at λ·direction."""
    from fairhold.aggregators.krum import krum_scores

    h, n = len(honest), len(honest) + attackers
    gram, along = honest @ honest.T, honest @ direction
    norms, squares = gram.diagonal(), np.zeros((n, n))
    squares[:h, :h] = np.maximum(norms[:, None] + norms - 2 * gram, 0)
    nearest = np.sqrt(np.sort(squares[:h, :h])[:, 1 : max(n - f - 1, 2)]).sum(axis=1)
    step = (nearest.min() / max(n - 2 * f - 1, 1) + np.sqrt(norms.max())) / np.sqrt(len(direction))
    while step >= SMALLEST_STEP:
        squares[h:, :h] = norms - 2 * step * along + step**2 * (direction @ direction)
        squares[:h, h:] = squares[h:, :h].T
        if krum_scores(squares, f).argmin() >= h:
            break
        step /= 2
    return float(step)


@dataclass(frozen=True)
class FangKrum(SpreadAttack):
    """Go against the sign of the honest mean, by as much as still gets picked by Krum."""

    def craft(self, vectors: Vectors) -> Floats:
        honest, f = vectors.honest, vectors.scene.tolerate
        direction: Floats = -np.sign(honest.mean(axis=0))
        return krum_step(honest, direction, len(vectors.attackers), f) * direction


@dataclass(frozen=True)
class FangTrimmedMean(SpreadAttack):
    """In each coordinate, go just past the honest extreme on the side opposite to the mean."""

    factor: Annotated[float, Meta(ge=1, le=1e12)] = 2.0

    def craft(self, vectors: Vectors) -> Floats:
        honest = vectors.honest
        sign = np.sign(honest.mean(axis=0))
        near = np.where(sign > 0, honest.min(axis=0), honest.max(axis=0)) * np.abs(sign)
        far = near * np.where(near * sign > 0, 1 / self.factor, self.factor)
        draws = vectors.random().random((len(vectors.attackers), len(sign)))
        return np.asarray(near + (far - near) * draws)
