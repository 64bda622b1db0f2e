"""Random-walk priors on runs of bins, whose strength is estimated from the fit itself.

Run j has the precision λⱼ·M, where θᵀMθ = Σ links·(θₖ₊₁ - θₖ)² + Σ ridges·θₖ². Empirical Bayes
(MacKay, 1992) sets λⱼ = (γⱼ + 1) / (θᵀMθ + 1), where γⱼ is the run's effective number of
parameters. So a shape is as rough as its rows can prove, and with few rows it is nearly flat.
"""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats, Ints, kernel
from fairhold.models.linear import LOGIT_VARIANCE, Curvature

WEAKEST = 1e-3
LEAST_RIDGE = 1 / LOGIT_VARIANCE
"""Floors on λ and on each bin's own precision. Without them, a liar's push on bins that hold few
rows weakens the prior, which lets the next push go further."""


@dataclass(frozen=True)
class Walks:
    """Runs of bins, end to end."""

    offsets: Ints
    links: Floats
    """The precision of the step from each bin to the next, or 0 at the end of a run."""
    ridges: Floats

    def curvature(self, diagonal: Floats, weights: Floats, noise: float) -> Curvature:
        """The prior that suits these weights, with a loss whose Hessian is this diagonal."""
        links, ridges, pivots = self.links.copy(), self.ridges.copy(), np.empty(len(diagonal))
        freedom = _adapt(
            self.offsets, np.array(diagonal), np.array(weights), float(noise), links, ridges, pivots
        )

        def prior(vectors: Floats) -> Floats:
            pulls, products = np.diff(vectors) * links[:-1], vectors * ridges
            products[..., :-1] -= pulls
            products[..., 1:] += pulls
            return products

        def solve(vectors: Floats) -> Floats:
            solutions = np.array(vectors, np.float64, order="C")
            _substitute(links * pivots, pivots, solutions.reshape(-1, len(pivots)))
            return solutions

        return Curvature(solve, freedom, prior)


@kernel
def _adapt(
    offsets: Ints,
    diagonal: Floats,
    weights: Floats,
    noise: float,
    links: Floats,
    ridges: Floats,
    pivots: Floats,
) -> float:
    """Scale each run's links and ridges by its λ, factorise the Hessian, and return Σγ."""
    total = 0.0
    for run in range(len(offsets) - 1):
        first, stop = offsets[run], offsets[run + 1]
        own = slice(first, stop)
        roughness = ridges[stop - 1] * weights[stop - 1] ** 2
        for k in range(first, stop - 1):
            roughness += ridges[k] * weights[k] ** 2 + links[k] * (weights[k + 1] - weights[k]) ** 2
        strength = 1 / (roughness + 1)
        for _ in range(5):
            freedom, trace = _factorise(
                diagonal[own], links[own], ridges[own], strength, pivots[own]
            )
            # Privacy's noise roughens the weights too, and must not pass for signal.
            wanted = (freedom + noise * trace + 1) / (roughness + 1)
            # γ falls as λ rises, so a full step would overshoot.
            strength = max(strength * (wanted / strength) ** (2 / 3), WEAKEST)
        total += _factorise(diagonal[own], links[own], ridges[own], strength, pivots[own])[0]
        for k in range(first, stop):
            links[k] *= strength
            ridges[k] = strength * ridges[k] + LEAST_RIDGE
    return total


@kernel
def _factorise(
    diagonal: Floats, links: Floats, ridges: Floats, strength: float, pivots: Floats
) -> tuple[float, float]:
    """Fill in 1/D of H = diagonal + strength·M = LDLᵀ. Return tr(diagonal·H⁻¹) and tr(H⁻¹)."""
    carried = 0.0
    for k in range(len(diagonal)):
        link, held = strength * links[k], diagonal[k] + strength * ridges[k] + LEAST_RIDGE + carried
        pivots[k] = 1 / (held + link)
        carried = link * held * pivots[k]
    freedom = trace = variance = 0.0
    for k in range(len(diagonal) - 1, -1, -1):
        variance = pivots[k] + (strength * links[k] * pivots[k]) ** 2 * variance
        freedom += diagonal[k] * variance
        trace += variance
    return freedom, trace


@kernel
def _substitute(ratios: Floats, pivots: Floats, vectors: Floats) -> None:
    for vector in vectors:
        for k in range(1, len(pivots)):
            vector[k] += ratios[k - 1] * vector[k - 1]
        following = 0.0
        for k in range(len(pivots) - 1, -1, -1):
            following = vector[k] = pivots[k] * vector[k] + ratios[k] * following
