"""Local and global reweighing (Abay, Zhou, Baracaldo, Rajamoni, Chuba and Ludwig 2020)."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Array, Floats, ratio
from fairhold.federation.messages import Fields
from fairhold.federation.server import Server
from fairhold.methods.pipeline.census import Census
from fairhold.methods.pipeline.stage import Form, Local, Positive, Stage
from fairhold.objectives.strata import by_label


def reweighing(rows: Array, classes: int) -> Floats:
    """Each stratum's W = N_s·N_y / (N·N_sy), where s is its combination of groups.

    Leading axes, such as clients, are kept. An empty stratum gets 1.
    """
    table = by_label(rows, classes).astype(float)
    groups, labels = table.sum(axis=-1, keepdims=True), table.sum(axis=-2, keepdims=True)
    everyone = labels.sum(axis=-1, keepdims=True)
    return ratio(groups * labels, everyone * table, otherwise=1.0).reshape(rows.shape)


class StratumWeights(Stage):
    """A stage whose server sets a weight for each stratum, and keeps it as `stratum_weights`."""

    weighs_rows = True

    def announce(self, memory: Fields) -> Fields:
        return {"stratum_weights": memory["stratum_weights"]}

    def row_weights(self, local: Local) -> Floats:
        weights = local.request.values["stratum_weights"]
        return local.clients.cohort.per_row(weights.astype(np.float32))


@dataclass(frozen=True)
class LocalReweighing(Stage):
    """Each client weighs its rows by its own counts. Nothing more is sent."""

    needs = Form.ANY
    weighs_rows = True

    def row_weights(self, local: Local) -> Floats:
        cohort = local.clients.cohort
        return cohort.per_row(reweighing(cohort.counts, cohort.classes).astype(np.float32))


@dataclass(frozen=True)
class GlobalReweighing(StratumWeights):
    """Every client weighs its rows by the pooled counts.

    The article adds Laplace noise to the counts. Here they are enrolled exactly, for the bound,
    so `noise`, its scale, only shows what it would cost the model.
    """

    noise: Positive | None = None

    needs = Form.ANY

    def start(self, server: Server, census: Census) -> Fields:
        rows = census.rows
        if self.noise:
            rows = np.maximum(1, server.random("reweighing").laplace(rows, self.noise))
        return {"stratum_weights": reweighing(census.pooled(rows), server.setup.strata.classes)}
