"""FLTrust (Cao, Fang, Liu and Gong 2021)."""

from typing import Any

import numpy as np

from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import rule
from fairhold.aggregators.core.values import to_host, widened
from fairhold.arrays import ratio


@rule("fltrust", least_clients=lambda f: 1)
def fltrust(updates: Matrix, *, reference: Any) -> Blend:
    """Σ tᵢ·(‖r‖ / ‖xᵢ‖)·xᵢ / Σtᵢ, with trust tᵢ = max(0, cos(xᵢ, r)).

    The `reference` r is the server's own update, from data that it trusts. Any number of clients
    may be Byzantine. A zero vector earns no trust, and if nobody earns any the result is 0.
    """
    root = widened(updates.vector("reference", reference))
    norms, alignment = updates.norms(), np.zeros(len(updates))
    for columns, directions in updates.directions(norms):
        alignment += to_host(directions @ root[columns])
    alignment = np.maximum(alignment, 0)
    trust = ratio(alignment, alignment.sum())
    result = updates.combine(ratio(trust * np.sqrt(float(root @ root)), norms)).result
    return Blend(result, lambda: trust)
