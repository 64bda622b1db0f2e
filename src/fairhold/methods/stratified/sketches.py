"""The client half for a large network: commit to one vector, then sketch the cells behind it.

A client keeps a moving average of each cell's mini-batch gradient. It sends their mean in full,
and only then learns the random projection under which it sends each of them.
"""

from math import isqrt
from typing import Any

import numpy as np

from fairhold.arrays import Floats, Ints, generator, ratio
from fairhold.federation.memory import require_memory
from fairhold.federation.messages import (
    Clients,
    Field,
    Fields,
    Request,
    Role,
    Setup,
    Task,
    count_field,
)
from fairhold.methods.stratified.tasks import TEMPERATURE
from fairhold.models.base import Model

SIDE = 32
"""A sketch is SIDE × SIDE. It keeps any vector's length to within about 18%, at one deviation."""
LONGEST = 1e9
"""The most that a sketch may hold. Beside more, a committed vector would be lost in rounding."""
MOMENTUM = 0.9
_AVERAGES = "stratified.averages"


def sketch(vectors: Any, seed: int, model: Model) -> Floats:
    """L·V·R for each placed vector, where V is the vector as a square, and L and R are Gaussian."""
    side = isqrt(vectors.shape[1])
    left, right = model.place(generator(seed).normal(0, SIDE**-0.5, (2, side, SIDE)))
    halves = (vectors.reshape(-1, side) @ right).reshape(len(vectors), side, SIDE)
    return model.fetch(left.T @ halves).reshape(len(vectors), SIDE**2).astype(float)


def squared_size(model: Model) -> int:
    """The length that vectors are padded to, so that they are square."""
    return (isqrt(model.size - 1) + 1) ** 2


def _commit(clients: Clients, request: Request) -> Fields:
    setup, cohort, cache = clients.setup, clients.cohort, clients.cache
    model, objective = setup.model, setup.objective
    rows, offsets = _batches(clients, request)
    features, strata = cohort.features.take(rows), cohort.stratum[rows]
    logits = model.logits(request.parameters, features)
    coefficients = objective.residuals(logits, cohort.labels[rows])
    if (pushes := request.values["pushes"]).any():
        _, slopes = objective.smooth_decision(logits - request.values["threshold"], TEMPERATURE)
        slopes = slopes.reshape(-1, *logits.shape)
        coefficients += np.einsum("rk,k...r->...r", setup.strata.by_answer(pushes)[strata], slopes)
    weights = np.ones(len(rows)) if cohort.weights is None else cohort.weights[rows]
    cell = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    coefficients *= ratio(weights, np.bincount(cell, weights)[cell])

    if _AVERAGES not in cache:
        require_memory(4 * (len(offsets) - 1) * model.size, setup, len(cohort.names))
        zeros = np.zeros((len(offsets) - 1, squared_size(model)), np.float32)
        cache[_AVERAGES] = model.place(zeros)
    momentum = setup.settings.momentum or MOMENTUM
    coefficients *= 1 - momentum
    cache[_AVERAGES] *= momentum
    model.add_gradients(request.parameters, features, coefficients, offsets, cache[_AVERAGES])

    mass = cohort.mass * clients.shareable
    shares = model.place(ratio(mass, mass.sum(axis=1, keepdims=True))[clients.shareable])
    ends = np.cumsum([0, *clients.shareable.sum(axis=1)]).tolist()
    means = [
        model.fetch(shares[own] @ cache[_AVERAGES][own])[: model.size]
        for own in map(slice, ends, ends[1:])
    ]
    return {"gradient": np.stack(means)}


def _batches(clients: Clients, request: Request) -> tuple[Ints, Ints]:
    """The same share of each cell's rows, but enough for a vector to rest on; and their offsets."""
    cohort, parts = clients.cohort, []
    firsts = cohort.cell_offsets[:-1].reshape(cohort.counts.shape)
    wanted = np.maximum(np.rint(cohort.counts * request.values["share"]), clients.min_rows)
    for client, seed in enumerate(clients.seeds(request).tolist()):
        random = generator(seed)
        for cell in ((client, stratum) for stratum in np.flatnonzero(clients.shareable[client])):
            size = int(min(wanted[cell], cohort.counts[cell]))
            parts.append(firsts[cell] + random.choice(cohort.counts[cell], size, replace=False))
    return np.concatenate([np.empty(0, int), *parts]), np.cumsum([0, *map(len, parts)])


def _sketch(clients: Clients, request: Request) -> Fields:
    """A site that was restarted since it committed has nothing to sketch."""
    sketches, cache = np.zeros((*clients.cohort.counts.shape, SIDE**2)), clients.cache
    if _AVERAGES in cache:
        seed = int(request.values["seed"])
        sketches[clients.shareable] = sketch(cache[_AVERAGES], seed, clients.setup.model)
    return {"sketches": sketches}


def _sketch_form(setup: Setup, request: Request) -> dict[str, Field]:
    return {"sketches": Field((len(setup.strata), SIDE**2), low=-LONGEST, high=LONGEST)}


def _count_form(setup: Setup, request: Request) -> dict[str, Field]:
    shape = (setup.strata.entries,)
    return {"positives": count_field(shape, Role.POSITIVES), "errors": Field(shape, low=-2, high=2)}


def _count(clients: Clients, request: Request) -> Fields:
    """Each entry's yeses and mean residual, on all of the rows."""
    setup, cohort = clients.setup, clients.cohort
    logits = setup.model.logits(request.parameters, cohort.features)
    yeses = setup.objective.decide(logits - request.values["threshold"])
    errors = cohort.cell_sums(cohort.weighted(setup.objective.residuals(logits, cohort.labels)))
    return {
        "positives": clients.release.count(clients, cohort, request, "positives", yeses),
        "errors": errors * setup.strata.per_entry(ratio(clients.shareable, cohort.mass)),
    }


COMMIT = Task(
    "commit", lambda setup, _: {"gradient": Field((setup.model.size,), Role.GRADIENT)}, _commit
)
SKETCH = Task("sketch", _sketch_form, _sketch)
COUNT = Task("count", _count_form, _count)
