"""Fair detection of poisoning (Singh, Blanco-Justicia and Domingo-Ferrer 2023)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fairhold.arrays import Bools, Floats, Ints, ratio
from fairhold.federation.messages import Fields
from fairhold.federation.server import Server
from fairhold.methods.pipeline.census import Census
from fairhold.methods.pipeline.stage import NonNegative, Round, Stage
from fairhold.methods.pipeline.updates import Updates


@dataclass(frozen=True)
class MicroAggregation(Stage):
    """Cluster clients by their shares of each group, and drop outliers within each cluster.

    A cluster has at least `size` clients. Among three or fewer, nobody is ever an outlier.
    """

    size: Annotated[int, Meta(ge=4)] = 5
    fence: NonNegative = 1.5

    robust = True
    takes_gradients = True

    def start(self, server: Server, census: Census) -> Fields:
        taking_part = census.weights > 0
        rows, cluster = census.rows[taking_part], np.zeros(len(taking_part), int)
        if len(rows):
            members = np.vstack([each.members for each in server.setup.strata.required])
            shares = rows @ members.T / rows.sum(axis=1, keepdims=True)
            cluster[taking_part] = mdav(ratio(shares, shares.std(axis=0)), self.size)
        return {"cluster": cluster}

    def apply(self, updates: Updates, now: Round, memory: Fields) -> Updates:
        cluster, kept = memory["cluster"][updates.senders], np.ones(len(updates), bool)
        for each in np.unique(cluster):
            kept[cluster == each] = inliers(updates.vectors[cluster == each], self.fence)
        return updates.keep(kept)

    def rehearse(self, updates: Updates, f: int) -> Updates:
        return updates.keep(inliers(updates.vectors, self.fence))


def inliers(vectors: Floats, fence: float) -> Bools:
    """The vectors whose distance from their mean is within Tukey's fences."""
    distances = np.linalg.norm(vectors - vectors.mean(axis=0), axis=1)
    low, high = np.percentile(distances, [25, 75])
    reach = fence * (high - low) + 1e-9 * high  # equal distances may differ by rounding
    return np.asarray((low - reach <= distances) & (distances <= high + reach))


def mdav(points: Floats, size: int) -> Ints:
    """Each point's cluster by maximum distance to average vector: all but the last hold `size`."""
    cluster, left = np.zeros(len(points), int), np.arange(len(points))
    anchor = None
    while len(left) >= 2 * size:
        away_from = points[left].mean(axis=0) if anchor is None else anchor
        centre = points[left[np.linalg.norm(points[left] - away_from, axis=1).argmax()]]
        order = np.argsort(np.linalg.norm(points[left] - centre, axis=1), kind="stable")
        cluster[left[order[:size]]] = cluster.max() + 1
        left = np.sort(left[order[size:]])
        anchor = centre if anchor is None else None  # every second cluster is opposite the last
    return cluster
