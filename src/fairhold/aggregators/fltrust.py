"""FLTrust (Cao, Fang, Liu and Gong 2021)."""

import numpy as np
from numpy.typing import ArrayLike

from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule
from fairhold.arrays import ratio


@rule("fltrust", least_clients=lambda f: 1)
def fltrust(updates: Matrix, *, reference: ArrayLike) -> Blend:
    """Σ tᵢ·(‖r‖ / ‖xᵢ‖)·xᵢ / Σtᵢ, with trust tᵢ = max(0, cos(xᵢ, r)).

    The `reference` r is the server's own update, from data that it trusts. Any number of clients
    may be Byzantine. A zero vector earns no trust, and if nobody earns any the result is 0.
    """
    root = updates.vector("reference", reference).astype(float)
    norms, alignment = updates.norms(), np.zeros(len(updates))
    for columns, directions in updates.directions(norms):
        alignment += directions @ root[columns]
    alignment = np.maximum(alignment, 0)
    trust = ratio(alignment, alignment.sum())
    result = updates.combine(ratio(trust * np.linalg.norm(root), norms)).result
    return Blend(result, lambda: trust)
