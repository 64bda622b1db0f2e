"""ARC, adaptive robust clipping (Allouah et al. 2025), a pre-aggregator."""

import numpy as np

from fairhold.aggregators.core.geometry import clip_factors
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule


@rule("arc", mixes=True)
def arc(updates: Matrix, f: int) -> Blend:
    """Clip the k = ⌊2f(n − f) / n⌋ longest updates to the norm of the next longest.

    Needs n > 2f. The paper follows it with NNM, and then a rule.
    """
    n, norms = len(updates), updates.norms()
    radius = np.sort(norms)[n - 1 - 2 * f * (n - f) // n]
    factors = clip_factors(norms, radius)
    return Blend(updates.scaled(factors), lambda: np.diag(factors))
