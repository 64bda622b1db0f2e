"""How much of a gap f clients may be hiding with made-up rows, each within its own allowance."""

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.methods.stratified.ranks import but_largest
from fairhold.methods.stratified.reports import Statistic

TAIL = 2.25
"""How far the lowest third of normal values lies from the others, in the others' deviations."""
FEW = 7.0
"""The scatter of a few clients is a poor guide, so it is raised by FEW / (their number - 1)²."""


def hidden_gaps(pairs: Floats, rates: Statistic, weights: Floats, tolerate: int) -> Floats:
    """How far each gap grows without the f who lower it most, beyond the rest's own scatter.

    `pairs` holds each gap's weights on the strata, so the mix plays no part.
    """
    rows, pooled = weights[:, None] * rates.rows, rates.pool(weights[:, None])[:, 0]
    departures = rates.values[..., 0] - pooled
    leverage, moved = ratio(pairs, rows.sum(axis=0)), np.zeros_like(pairs)
    for _ in range(2):  # the second time, pulls are measured from the rest's rates
        pulls = leverage @ (rows * departures).T - (leverage * moved) @ rows.T
        rest = but_largest(-pulls, tolerate)
        moved = ratio(rest @ (rows * departures), rest @ rows)

    # A client that holds much of a stratum draws its mean nearer, which hides its departure.
    shares = ratio(rest[..., None] * rows, (rest @ rows)[:, None])
    residuals = (departures - moved[:, None]) * shares / np.sqrt(np.maximum(1 - shares, 0.05))
    clients = int(rows.any(axis=1).sum())
    others = max(clients - tolerate, 2)
    scatter = np.linalg.norm(np.einsum("qik,qk->qi", residuals, pairs), axis=1) / np.sqrt(others)
    natural = TAIL * (1 + FEW / (others - 1) ** 2) * tolerate * others / clients * scatter
    return np.asarray(np.maximum((pairs * moved).sum(axis=1) - natural, 0))
