"""Ditto (Li, Hu, Beirami and Smith 2021)."""

from dataclasses import dataclass, replace

import numpy as np

from fairhold.arrays import Floats
from fairhold.data.cohort import Cohort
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
from fairhold.federation.method import Findings
from fairhold.federation.server import Server
from fairhold.federation.tasks import predicted_positives
from fairhold.methods.pipeline.census import within
from fairhold.methods.pipeline.stage import Count, Form, Local, NonNegative, Stage, by_client
from fairhold.metrics.gaps import accuracies


def _results_form(setup: Setup, request: Request) -> dict[str, Field]:
    entries = (setup.strata.entries,)
    return {
        "scored_rows": count_field((len(setup.strata),), Role.ROWS),
        "shared_positives": count_field(entries, Role.POSITIVES),
        "personal_positives": count_field(entries, Role.POSITIVES),
    }


def _results(clients: Clients, request: Request) -> Fields:
    """Counts under the shared and the personal model, on the held-out rows if a run has any."""
    cohort: Cohort = clients.held_out if clients.setup.settings.holdout else clients.cohort
    setup, offsets = clients.setup, cohort.client_offsets
    predictions = np.empty((setup.model.outputs, len(cohort.features)), bool)
    for client, model in enumerate(_personal_models(clients, request)):
        rows = np.arange(offsets[client], offsets[client + 1])
        logits = setup.model.logits(model, cohort.features.take(rows))
        predictions[:, rows] = setup.objective.decide(logits)
    return {
        "scored_rows": cohort.counts.astype(float),
        "shared_positives": predicted_positives(clients, request, cohort),
        "personal_positives": cohort.cell_sums(predictions),
    }


def _personal_models(clients: Clients, request: Request) -> Floats:
    """A client's own model is the shared one until it first takes part."""
    started = clients.memory.get("ditto.started", np.zeros(len(clients.cohort.names)))
    return np.where(started[:, None], clients.memory.get("ditto.models", 0), request.parameters)


PERSONAL_RESULTS = Task("personal results", _results_form, _results)


@dataclass(frozen=True)
class Ditto(Stage):
    """Each client also keeps a model v, and takes `steps` on its loss + ½·pull·‖v − θ‖² a round.

    The shared model θ is trained by the other stages, as it would be without this one. Personal
    models stay at their clients, and only their accuracy is reported.
    """

    pull: NonNegative = 0.03
    steps: Count = 10

    needs = Form.ANY
    tasks = (PERSONAL_RESULTS,)

    def report(self, local: Local) -> Fields:
        clients, shared = local.clients, local.request.parameters
        cohort, seeds = clients.cohort, clients.seeds(local.request)
        descent, models = replace(local.descent, epochs=1), _personal_models(clients, local.request)
        sizes = np.minimum(local.rows, descent.batch_size)
        batches = np.hstack(
            [
                first + np.random.default_rng(seed).integers(max(rows, 1), size=(self.steps, size))
                for seed, first, rows, size in zip(
                    seeds, cohort.client_offsets[:-1], local.rows, sizes, strict=True
                )
            ]
        )
        offsets, weights = np.r_[0, sizes.cumsum()], np.ones(sizes.sum(), np.float32)
        shrink = min(1, descent.learning_rate * self.pull)  # more would step past θ
        for batch in batches:
            features, labels = cohort.features.take(batch), cohort.labels[batch]
            change = clients.setup.model.train(
                models, features, labels, weights, offsets, descent, seeds
            )
            models += change - shrink * (models - shared)
        clients.memory.update({"ditto.models": models, "ditto.started": np.ones(len(models))})
        return {}

    def finish(self, server: Server, parameters: Floats, memory: Fields) -> Findings:
        replies, n = server.ask(PERSONAL_RESULTS, parameters), len(server.names)
        rows = replies.spread("scored_rows", n)
        columns = {
            f"{model}_accuracy": accuracies(
                rows, within(replies.spread(f"{model}_positives", n), rows)
            )
            for model in ("personal", "shared")
        }
        scored = rows.any(axis=1)
        summary = {
            name: {"mean": float(values[scored].mean()), "variance": float(values[scored].var())}
            for name, values in columns.items()
            if scored.any()
        }
        note = "The saved model is Ditto's shared one. Each personal model stayed with its client."
        return Findings(details={"clients": by_client(server, **columns), **summary}, notes=(note,))
