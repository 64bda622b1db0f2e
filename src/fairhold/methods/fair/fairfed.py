"""FairFed (Ezzeldin, Yan, He, Ferrara and Avestimehr 2023)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.federation.messages import Field, Fields, Role, Setup
from fairhold.federation.server import Server
from fairhold.methods.pipeline.census import Census, within
from fairhold.methods.pipeline.stage import Local, NonNegative, Round, Stage
from fairhold.methods.pipeline.updates import Updates, normalised
from fairhold.metrics.gaps import accuracies, rates, spread


@dataclass(frozen=True)
class FairFed(Stage):
    """Move weight to the clients whose own bias is close to the pooled bias.

    `additive` is the published rule, which accumulates over rounds. `exponential` is the
    stateless one that other authors' code compares with.
    """

    beta: NonNegative = 1.0
    rule: Literal["additive", "exponential"] = "additive"
    reweigh: bool = True

    reads_positives = True

    @property
    def wants_reweighing(self) -> bool:  # type: ignore[override]
        return self.reweigh

    def form(self, setup: Setup) -> dict[str, Field]:
        return {"bias": Field((sum(map(len, setup.comparisons)),), Role.BIAS, -1, 1)}

    def report(self, local: Local) -> Fields:
        """Each group's rate less the mean of the rates: for two groups, half the signed gap."""
        centred = []
        for members in local.clients.setup.comparisons:
            own = rates(local.clients.cohort.counts.astype(float), local.positives, members)
            middle = ratio(np.nansum(own, axis=1), (~np.isnan(own)).sum(axis=1))
            centred.append(np.nan_to_num(own - middle[:, None]))
        return {"bias": np.hstack(centred)}

    def start(self, server: Server, census: Census) -> Fields:
        return {"weights": census.weights.copy()}

    def apply(self, updates: Updates, now: Round, memory: Fields) -> Updates:
        base, gaps = now.census.weights[updates.senders], _distances(updates, now)
        if self.rule == "exponential":
            weights = exponential(base, gaps, self.beta)
        else:
            weights = additive(memory["weights"][updates.senders], gaps, self.beta)
            memory["weights"][updates.senders] = weights
        return updates.tilt(weights / base)


def additive(weights: Floats, gaps: Floats, beta: float) -> Floats:
    """ω − β(gap − mean gap), floored at 0, with the total that it had."""
    result: Floats = weights.sum() * normalised(
        np.maximum(0, weights - beta * (gaps - gaps.mean()))
    )
    return result


def exponential(weights: Floats, gaps: Floats, beta: float) -> Floats:
    """Shares in proportion to p·exp(−β·gap)."""
    return normalised(weights * np.exp(-beta * (gaps - gaps.min())))


def _distances(updates: Updates, now: Round) -> Floats:
    """|F − Fᵢ| at the pair of groups where it is largest; failing that, the same of accuracy."""
    rows, positives = now.census.rows[updates.senders], now.reported("positives", updates)
    pooled = now.census.pooled_counts(positives, updates.senders)
    comparisons, entries = now.setup.comparisons, now.setup.strata.per_entry(rows)
    ends = np.cumsum([len(members) for members in comparisons])
    biases = np.split(now.reported("bias", updates), ends[:-1], axis=1)
    gaps = [
        spread(np.where(entries @ members.T > 0, bias - rates(*pooled, members), np.nan))
        for members, bias in zip(comparisons, biases, strict=True)
    ]
    gap = np.fmax.reduce(gaps)
    accuracy = accuracies(rows, within(positives, rows))
    overall = normalised(now.census.weights[updates.senders]) @ accuracy
    distances: Floats = np.where(np.isnan(gap), np.abs(accuracy - overall), gap)
    return distances
