"""GuardFed (Li, Zhou, Guo, Yang, Zhang, Chen, Yuan, Ding and Pedrycz 2025, arXiv 2511.09294)."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats
from fairhold.federation.messages import Fields
from fairhold.federation.server import Server
from fairhold.methods.fair.reweighing import StratumWeights, reweighing
from fairhold.methods.pipeline.census import Census
from fairhold.methods.pipeline.stage import Count, NonNegative, Round, Share
from fairhold.methods.pipeline.trusted import (
    TrustedStage,
    Validator,
    reference_update,
    require_groups,
    trusted_rows,
)
from fairhold.methods.pipeline.updates import Updates, cosines
from fairhold.methods.robust.ndc import clipped


@dataclass(frozen=True)
class GuardFed(TrustedStage, StratumWeights):
    """Trust is max(0, cos(Δᵢ, Δ₀))·exp(−τ·unfairness), both measured on the server's rows.

    The server and the clients all reweigh by the counts of those rows. Unfairness is the amount
    by which the gap of a client's model exceeds the target. Clients with more than `cut` times the
    highest trust are averaged by trust. A cosine says nothing of length, so we also clip each
    update to the length of Δ₀.
    """

    rows: Count = 1_000
    tau: NonNegative = 20.0
    cut: Share = 0.1

    robust = True

    def start(self, server: Server, census: Census) -> Fields:
        require_groups("guardfed", server)
        rows = trusted_rows(server)
        return {"stratum_weights": reweighing(rows.counts[0], rows.classes)}

    def apply(self, updates: Updates, now: Round, memory: Fields) -> Updates:
        reference = reference_update(now, memory["stratum_weights"])
        _, gaps = Validator(now.server, now.parameters, updates.vectors).score(np.eye(len(updates)))
        excess = np.maximum(0, gaps.max(axis=1) - now.setup.settings.max_gap)
        scores = trust(cosines(updates.vectors, reference), excess, self.tau)
        updates = clipped(updates, float(np.linalg.norm(reference)))
        return updates.weigh(scores * (scores > self.cut * scores.max()))


def trust(alignment: Floats, unfairness: Floats, tau: float) -> Floats:
    """The clipped cosine, times exp(−τ·unfairness)."""
    scores: Floats = np.maximum(alignment, 0) * np.exp(-tau * unfairness)
    return scores
