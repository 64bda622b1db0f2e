"""What passes from one stage to the next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fairhold.arrays import Bools, Floats, Ints, ratio


def normalised(weights: Floats) -> Floats:
    """Shares that sum to 1, or zeros if there is no weight."""
    return ratio(weights, weights.sum())


def cosines(vectors: Floats, direction: Floats) -> Floats:
    """Each vector's cosine to the direction. It is 0 if either is zero."""
    return ratio(vectors @ direction, np.linalg.norm(vectors, axis=1) * np.linalg.norm(direction))


@dataclass(frozen=True)
class Updates:
    """Vectors whose weighted mean would be the server's step, if no other stage followed."""

    vectors: Floats
    weights: Floats
    """Positive, on any scale."""
    senders: Ints
    """The client that each vector stands for. It means nothing once clients have been merged."""
    trace: Callable[[Floats], Floats]
    """From a weight on each vector to the weight that this puts on each client."""

    @classmethod
    def received(cls, vectors: Floats, senders: Ints, weights: Floats) -> "Updates":
        """The senders' vectors. `weights` has an entry for every client, sender or not."""
        return cls(vectors, weights[senders], senders, partial(_scatter, senders, len(weights)))

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def shares(self) -> Floats:
        """The weights, summing to 1."""
        return normalised(self.weights)

    def mean(self) -> Floats:
        """The weighted mean."""
        return self.shares.astype(self.vectors.dtype) @ self.vectors

    @cached_property
    def influence(self) -> Floats:
        """Each client's share in the mean."""
        return normalised(self.trace(self.shares))

    def weigh(self, weights: Floats) -> "Updates":
        """With other weights. A vector that has none is left out."""
        kept = np.flatnonzero(weights > 0)
        if len(kept) == len(self):
            return replace(self, weights=weights)
        return Updates(
            self.vectors[kept],
            weights[kept],
            self.senders[kept],
            lambda on: self.trace(_scatter(kept, len(self), on)),
        )

    def keep(self, chosen: Bools) -> "Updates":
        """Only the chosen vectors."""
        return self.weigh(self.weights * chosen)

    def scale(self, factors: Floats) -> "Updates":
        """With each vector multiplied by its factor."""
        vectors = self.vectors * factors[:, None].astype(self.vectors.dtype)
        return replace(self, vectors=vectors, trace=lambda on: self.trace(on * factors))

    def tilt(self, factors: Floats) -> "Updates":
        """Make each vector count `factors` times as much in the mean.

        The vectors are scaled rather than their weights, so that a rule which follows judges what
        the mitigation made of them, even if it reads no weights.
        """
        return self.scale(ratio(factors, self.shares @ factors)).keep(factors > 0)

    def mix(self, vectors: Floats, mixing: Floats) -> "Updates":
        """Other vectors, each made of these in the proportions of one row of `mixing`."""
        weights = self.weights if len(vectors) == len(self) else np.ones(len(vectors))
        senders = self.senders[: len(vectors)]
        return Updates(vectors, weights, senders, lambda on: self.trace(on @ mixing))

    def merge(self, vector: Floats, influence: Floats) -> "Updates":
        """One vector in place of all."""
        return self.mix(vector[None], influence[None])


def _scatter(places: Ints, size: int, values: Floats) -> Floats:
    scattered = np.zeros(size)
    scattered[places] = values
    return scattered
