"""The contribution index (Song, Tong and Wei 2019)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.federation.messages import Fields
from fairhold.federation.method import Findings
from fairhold.federation.server import Server
from fairhold.methods.pipeline.census import Census
from fairhold.methods.pipeline.stage import Count, Round, Share, by_client
from fairhold.methods.pipeline.trusted import TrustedStage, Validator
from fairhold.methods.pipeline.updates import Updates
from fairhold.metrics.gaps import accuracies

NEGLIGIBLE = 0.01
"""A round whose discount has fallen below this is not evaluated."""


@dataclass(frozen=True)
class ContributionIndex(TrustedStage):
    """Each client's Shapley value, where a set is worth the accuracy of the mean of its updates.

    `multi-round` averages each round's shares under a `discount`, so the indices add up to 1.
    `one-round` values the sum of each client's updates once, in accuracy gained, which may be
    negative. The values are exact if there are at most `evaluations` sets, and otherwise come from
    random orders. They are reported; the model is not changed.
    """

    variant: Literal["multi-round", "one-round"] = "multi-round"
    discount: Share = 0.8
    evaluations: Count = 1_024

    def start(self, server: Server, census: Census) -> Fields:
        n, size = len(server.names), server.setup.model.size
        if self.variant == "multi-round":
            return {"index": np.zeros(n)}
        return {"sums": np.zeros((n, size)), "weights": census.weights}

    def apply(self, updates: Updates, now: Round, memory: Fields) -> Updates:
        if self.variant == "one-round":
            memory.setdefault("origin", now.parameters)
            memory["sums"][updates.senders] += updates.vectors
        elif (discount := self.discount**now.step) >= NEGLIGIBLE:
            values = self._values(now.server, now.parameters, updates.vectors, updates.weights)
            memory["index"][updates.senders] += discount * round_shares(values)
        return updates

    def finish(self, server: Server, parameters: Floats, memory: Fields) -> Findings:
        if self.variant == "one-round":
            origin = memory.get("origin", parameters)
            index = self._values(server, origin, memory["sums"], memory["weights"])
        else:
            index = ratio(memory["index"], memory["index"].sum())
        return Findings(details={"clients": by_client(server, contribution=index)})

    def _values(self, server: Server, origin: Floats, vectors: Floats, weights: Floats) -> Floats:
        validator = Validator(server, origin, vectors)

        def worth(sets: Bools) -> Floats:
            return accuracies(*validator.counts(ratio(sets * weights, (sets @ weights)[:, None])))

        return shapley(worth, len(vectors), self.evaluations, server.random("contribution"))


def round_shares(values: Floats) -> Floats:
    """Each value over their sum. As in the authors' code, 1/n each if any is negative."""
    if values.min() < 0 or not values.any():
        return np.full(len(values), 1 / len(values))
    return np.asarray(values / values.sum())


def shapley(
    worth: Callable[[Bools], Floats], n: int, evaluations: int, random: np.random.Generator
) -> Floats:
    """The Shapley values of n players. `worth` values each row of a sets × players array."""
    if 2**n <= evaluations:
        sets = (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)
        sizes, worths = sets.sum(axis=1), worth(sets)
        chance = np.array([1 / (n * math.comb(n - 1, size)) for size in range(n)] + [0.0])
        exact: Floats = (worths * chance[sizes - 1]) @ sets - (worths * chance[sizes]) @ ~sets
        return exact
    places = [random.permutation(n) for _ in range(max(1, evaluations // (n + 1)))]
    gains = [np.diff(worth(place < np.arange(n + 1)[:, None]))[place] for place in places]
    sampled: Floats = np.mean(gains, axis=0)
    return sampled
