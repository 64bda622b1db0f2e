"""Local training: whole epochs, or a number of mini-batches that are drawn afresh each round."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fairhold.arrays import Floats, Ints
from fairhold.data.cohort import Cohort
from fairhold.federation.messages import Setup
from fairhold.models.base import Descent


def descend(
    setup: Setup,
    parameters: Floats,
    cohort: Cohort,
    weights: Floats | None,
    descent: Descent,
    seeds: Ints,
    min_rows: int = 0,
    idle: Collection[int] = (),
) -> Floats:
    """Each client's update. It is zero if it would rest on under `min_rows` rows with weight."""
    offsets: Ints = cohort.client_offsets
    features, labels = cohort.features, cohort.labels
    if steps := setup.settings.local_steps:
        sizes = np.diff(offsets)
        sizes[list(idle)] = 0
        rows, offsets = _drawn(offsets[:-1], sizes, steps, descent.batch_size, seeds)
        features, labels, descent = features.take(rows), labels[rows], replace(descent, epochs=1)
        weights = None if weights is None else weights[rows]
        used = np.unique(rows if weights is None else rows[weights != 0])
        support = np.diff(used.searchsorted(cohort.client_offsets))
    else:
        support = (cohort.counts if weights is None else cohort.cell_sums(weights != 0)).sum(axis=1)
    weights = np.ones_like(labels) if weights is None else weights
    starts = np.broadcast_to(parameters, (len(seeds), len(parameters)))
    updates = setup.model.train(starts, features, labels, weights, offsets, descent, seeds)
    updates[support < min_rows] = 0
    return updates


def _drawn(
    firsts: Ints, sizes: Ints, steps: int, batch_size: int, seeds: Ints
) -> tuple[Ints, Ints]:
    """The rows of every client's batches, and their offsets. None repeats until all are used."""
    parts = []
    for first, held, seed in zip(firsts, sizes, seeds, strict=True):
        wanted = (steps - 1) * batch_size + min(batch_size, held) if held else 0
        chosen = np.random.default_rng(seed).choice(held, min(held, wanted), replace=False)
        parts.append(first + np.resize(chosen, wanted))
    return np.concatenate(parts), np.cumsum([0, *map(len, parts)])
