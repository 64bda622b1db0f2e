"""RFA, the smoothed geometric median (Pillutla, Kakade and Harchaoui 2019)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairhold.aggregators.core.geometry import median_of
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import positive, rule, whole

TOLERANCE = 1e-5


@rule("rfa")
def geometric_median(
    updates: Matrix,
    *,
    weights: ArrayLike | None = None,
    steps: int = 100,
    smoothing: float = 1e-5,
    start: Any = None,
) -> Blend:
    """The v that minimises Σ pᵢ‖v − xᵢ‖, by at most `steps` of Weiszfeld's algorithm:

        βᵢ = pᵢ / max(smoothing, ‖v − xᵢ‖),  v ← Σβᵢxᵢ / Σβᵢ

    The Byzantine clients must hold less than half of the weight.

    The authors start at the mean, take 4 steps, and stop early when the sum settles. One huge
    update survives all three. We start at the coordinate-wise median, unless given a `start`,
    and stop when every distance has settled.
    """
    steps, smoothing = whole("steps", steps, 1), positive("smoothing", smoothing)
    shares = updates.shares(weights)
    if start is None:
        point = updates.middle_mean((len(updates) - 1) // 2).result
        distances = updates.distances(point)
        # An update that sits on the start would hold v there, so smooth the first step widely.
        distances = np.maximum(distances, max(smoothing, median_of(distances)))
    else:
        point = updates.vector("start", start)
        distances = np.maximum(updates.distances(point), smoothing)
    for step in range(1, steps + 1):
        pulls = shares / distances
        pulls /= pulls.sum()
        if step == steps:
            updates.move(point, pulls)
            break
        before = distances
        distances = np.maximum(updates.distances(point, pulls, rest=0.0), smoothing)
        if abs(distances / before - 1).max() < TOLERANCE:
            break
    return Blend(point, lambda: pulls)
