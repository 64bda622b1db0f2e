"""Centered clipping (Karimireddy, He and Jaggi 2021)."""

from typing import Any

import numpy as np

from fairhold.aggregators.core.geometry import clip_factors, median_of
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import positive, rule, whole


@rule("centered-clipping")
def centered_clipping(
    updates: Matrix,
    *,
    radius: float | None = None,
    steps: int = 3,
    previous: Any = None,
) -> Blend:
    """From the `previous` aggregate, or 0, repeat v ← v + meanᵢ clip(xᵢ − v, radius).

    Needs n > 2f. The authors fix the radius (10, for gradients). Our default suits any scale:
    at each step, the median distance from v.
    """
    steps = whole("steps", steps, 1)
    fixed = None if radius is None else positive("radius", radius)
    point = updates.origin() if previous is None else updates.vector("previous", previous)
    pulls, factors, rest = np.zeros(len(updates)), np.zeros(len(updates)), 1.0
    for _ in range(steps):
        distances = updates.distances(point, pulls, rest)
        pulls = clip_factors(distances, fixed or median_of(distances)) / len(updates)
        rest = max(0.0, 1 - float(pulls.sum()))
        factors = rest * factors + pulls
    updates.move(point, pulls, rest)
    return Blend(point, lambda: factors)
