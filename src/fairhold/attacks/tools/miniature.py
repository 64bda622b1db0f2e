"""Short stand-ins for long vectors, on which a defence can be tried many times a round.

They hold a sample of the coordinates, and then a factor of the Gram matrix of all the others. So
every norm and distance is the true one, and a chain of rules that go by distances or work on each
coordinate gives, in the sampled coordinates, what it would give for the whole vectors.
"""

from collections.abc import Sequence

import numpy as np

from fairhold.arrays import Floats

SAMPLE = 4096
SHORT = 8 * SAMPLE
"""Vectors up to this length stand for themselves."""
_READ_ALL_COORDINATES = {"dnc", "signguard"}


def serves(method: str) -> bool:
    """Whether every stage is of that kind. A user's own may not be."""
    return not any(":" in name or name in _READ_ALL_COORDINATES for name in method.split("+"))


def miniature(vectors: Sequence[Floats], random: np.random.Generator) -> tuple[Floats, Floats]:
    """The stand-ins, and a scale for each coordinate under which their inner products estimate
    those of the whole vectors. Coordinates are sampled in proportion to their sums of squares."""
    size = len(vectors[0])
    if size <= SHORT:
        return whole(vectors)
    gram, squares = np.zeros((len(vectors), len(vectors))), np.empty(size)
    for start in range(0, size, SAMPLE):
        block = np.array([each[start : start + SAMPLE] for each in vectors], float)
        gram += block @ block.T
        squares[start : start + SAMPLE] = np.einsum("ij,ij->j", block, block)
    if not 0 < squares.sum() < np.inf:
        return whole(vectors)
    chances = squares * (SAMPLE / squares.sum())
    chosen = np.unique(chances.cumsum()[:-1].searchsorted(np.arange(SAMPLE) + random.random()))
    sample = np.array([each[chosen] for each in vectors], float)
    values, axes = np.linalg.eigh(gram - sample @ sample.T)
    scales = np.r_[np.minimum(chances[chosen], 1) ** -0.5, np.zeros(len(vectors))]
    return np.hstack([sample, axes * np.sqrt(np.maximum(values, 0))]), scales


def whole(vectors: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The vectors as their own stand-ins."""
    return np.array(vectors, float), np.ones(len(vectors[0]))
