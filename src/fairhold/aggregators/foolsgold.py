"""FoolsGold (Fung, Yoon and Beschastnikh 2020)."""

from typing import Any

import numpy as np

from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import positive, rule
from fairhold.aggregators.core.values import to_host
from fairhold.arrays import Floats, ratio
from fairhold.errors import InputError


@rule("foolsgold", least_clients=lambda f: 1)
def foolsgold(updates: Matrix, *, history: Any = None, confidence: float = 1.0) -> Blend:
    """A mean that gives little weight to clients whose updates keep pointing the same way.

    `history` holds the sum of each client's updates so far; by default it is these alone. With cᵢⱼ
    the cosines between its rows and vᵢ = maxⱼ cᵢⱼ, pardon cᵢⱼ ← cᵢⱼ·min(1, vᵢ/vⱼ), set
    aᵢ = 1 − maxⱼ cᵢⱼ, scale the largest to 1, and weigh by confidence·(logit aᵢ + ½),
    held to [0, 1].

    It stops any number of sybils, but not one attacker alone. Like the authors' code for deep
    models, we do not weigh features by importance. We normalise the weights, so that the result
    has the scale of an update; if all are 0, it is 0.
    """
    updates.require_screening()
    cosines = _cosines(updates if history is None else _histories(updates, history))
    np.fill_diagonal(cosines, 0)
    nearest = cosines.max(axis=1)
    cosines *= np.minimum(1, ratio(nearest[:, None], nearest, otherwise=1.0))
    novelty = 1 - cosines.max(axis=1)
    novelty[novelty < 1e-6] = 0  # rounding, which the scaling would blow up
    novelty = np.clip(ratio(novelty, novelty.max()), 1e-9, 0.99)
    logits = np.log(novelty / (1 - novelty))
    weights = np.clip(positive("confidence", confidence, 1e6) * (logits + 0.5), 0, 1)
    return updates.combine(ratio(weights, weights.sum()))


def _histories(updates: Matrix, history: Any) -> Matrix:
    past = Matrix(history)
    past.screen()
    if len(past.values) != len(updates.values) or not np.isin(updates.rows, past.rows).all():
        raise InputError("`history` must have one finite row for each update.")
    past.rows = updates.rows
    return past


def _cosines(updates: Matrix) -> Floats:
    cosines = np.zeros((len(updates), len(updates)))
    for _, directions in updates.directions(updates.norms()):
        cosines += to_host(directions @ directions.T)
    return cosines
