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

    def curvature(self, diagonal: Floats, weights: Floats, damping: float) -> Curvature:
        """The prior that suits these weights, with a loss whose Hessian is this diagonal."""
        diagonal = np.array(diagonal, np.float64)
        strengths, freedom = _adapt(
            self.offsets, diagonal, np.array(weights), self.links, self.ridges
        )
        links, ridges = strengths * self.links, strengths * self.ridges + LEAST_RIDGE
        pivots = np.empty(len(diagonal))
        _factorise(diagonal + damping, links, self.ridges * strengths, 1.0, pivots)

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
    offsets: Ints, diagonal: Floats, weights: Floats, links: Floats, ridges: Floats
) -> tuple[Floats, float]:
    """The λ of each bin's run, and Σγ."""
    strengths, pivots, total = np.empty(len(diagonal)), np.empty(len(diagonal)), 0.0
    for run in range(len(offsets) - 1):
        first, stop = offsets[run], offsets[run + 1]
        own = slice(first, stop)
        roughness = ridges[stop - 1] * weights[stop - 1] ** 2
        for k in range(first, stop - 1):
            roughness += ridges[k] * weights[k] ** 2 + links[k] * (weights[k + 1] - weights[k]) ** 2
        strength = 1 / (roughness + 1)
        for _ in range(5):
            freedom = _factorise(diagonal[own], links[own], ridges[own], strength, pivots)
            wanted = (freedom + 1) / (roughness + 1)
            # γ falls as λ rises, so a full step would overshoot.
            strength = max(strength * (wanted / strength) ** (2 / 3), WEAKEST)
        total += _factorise(diagonal[own], links[own], ridges[own], strength, pivots)
        strengths[own] = strength
    return strengths, total


@kernel
def _factorise(
    diagonal: Floats, links: Floats, ridges: Floats, strength: float, pivots: Floats
) -> float:
    """Fill in 1/D of H = diagonal + strength·M + LEAST_RIDGE = LDLᵀ. Return tr(diagonal·H⁻¹)."""
    carried = 0.0
    for k in range(len(diagonal)):
        link = strength * links[k]
        held = diagonal[k] + strength * ridges[k] + LEAST_RIDGE + carried
        pivots[k] = 1 / (held + link)
        carried = link * held * pivots[k]
    freedom = variance = 0.0
    for k in range(len(diagonal) - 1, -1, -1):
        variance = pivots[k] + (strength * links[k] * pivots[k]) ** 2 * variance
        freedom += diagonal[k] * variance
    return freedom


@kernel
def _substitute(ratios: Floats, pivots: Floats, vectors: Floats) -> None:
    for vector in vectors:
        for k in range(1, len(pivots)):
            vector[k] += ratios[k - 1] * vector[k - 1]
        following = 0.0
        for k in range(len(pivots) - 1, -1, -1):
            following = vector[k] = pivots[k] * vector[k] + ratios[k] * following
