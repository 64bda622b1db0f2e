"""The one protocol of a pipeline's stages. A stage overrides only what it needs."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta

from fairhold.arrays import Array, Floats, Ints
from fairhold.federation.messages import Clients, Field, Fields, Replies, Request, Setup, Task
from fairhold.federation.method import Findings
from fairhold.federation.server import Server
from fairhold.methods.pipeline.census import Census
from fairhold.methods.pipeline.updates import Updates
from fairhold.metrics.gaps import defined
from fairhold.models.base import Descent
from fairhold.settings import TrainingSettings

Positive = Annotated[float, Meta(gt=0, le=1e12)]
NonNegative = Annotated[float, Meta(ge=0, le=1e12)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=10**7)]


class Form(Enum):
    """What a stage needs to be given, or what it leaves."""

    ANY = auto()
    """Whatever there is. As an output: the same as there was."""
    CLIENTS = auto()
    """A vector for each client that is still in."""
    MIXTURES = auto()
    """Several vectors, which need not be clients' own."""
    ONE = auto()


@dataclass(frozen=True)
class Local:
    """One round as the clients see it, with the work that their stages share."""

    clients: Clients
    request: Request

    @cached_property
    def logits(self) -> Floats:
        """The logits under the model that the server sent: rows, or else classes × rows."""
        features = self.clients.cohort.features
        return self.clients.setup.model.logits(self.request.parameters, features)

    @cached_property
    def positives(self) -> Floats:
        """The counts of predictions, clients × entries: of two classes, each cell's positives."""
        return self.clients.cohort.cell_sums(self.clients.setup.objective.decide(self.logits))

    @cached_property
    def losses(self) -> Floats:
        """Each row's cross-entropy."""
        logits = self.logits.astype(np.float32)  # twice as fast, and exact enough for a report
        return self.clients.setup.objective.losses(logits, self.clients.cohort.labels)

    @cached_property
    def rows(self) -> Ints:
        """Each client's rows."""
        return np.diff(self.clients.cohort.client_offsets)

    @property
    def descent(self) -> Descent:
        """How to train in this round."""
        return descent_of(self.clients.setup.settings, float(self.request.values["learning_rate"]))

    def means(self, per_row: Array) -> Floats:
        """Each client's mean of a value of its rows."""
        sums: Floats = self.clients.cohort.cell_sums(per_row).sum(axis=1)
        return sums / np.maximum(self.rows, 1)

    def gradients(self, *coefficients: Floats) -> Floats:
        """Σ coefficient · ∂z/∂θ over each client's rows: clients × len(coefficients) × size."""
        cohort, model = self.clients.cohort, self.clients.setup.model
        return model.gradients(
            self.request.parameters, cohort.features, np.stack(coefficients), cohort.client_offsets
        ).swapaxes(0, 1)


@dataclass(frozen=True)
class Round:
    """One round as the server sees it."""

    server: Server
    census: Census
    parameters: Floats
    step: int
    steps: int
    descent: Descent
    replies: Replies

    @property
    def setup(self) -> Setup:
        """What every party knows."""
        return self.server.setup

    def reported(self, name: str, updates: Updates) -> Array:
        """A field of the replies, from the clients that are still in."""
        return self.replies[name][np.searchsorted(self.replies.senders, updates.senders)]

    def trust(self, updates: Updates) -> Floats:
        """The weight that earlier stages gave each client, over the weight that it came with."""
        return updates.weights / self.census.weights[updates.senders]


class Stage:
    """A dataclass whose fields are its options.

    It keeps no state. What it carries between rounds goes in `memory`, which is checkpointed, or
    at the clients in `local.clients.memory`.
    """

    needs = Form.CLIENTS
    leaves = Form.ANY
    robust = False
    """Whether it defends. A pipeline that does puts a cap on declared counts."""
    unfinished = False
    """Whether it only prepares the updates for another stage."""
    weighs_rows = False
    """Whether it sets the weights in the clients' loss, which only one stage can."""
    wants_reweighing = False
    """Whether clients reweigh their rows locally, if no other stage weighs them."""
    reads_positives = False
    """Whether it needs the clients' `positives`, their counts of predictions, in every round."""
    takes_gradients = False
    """Whether it can judge gradients as well as the updates of local training."""
    sends_gradients = False
    """Whether clients report a `gradient` in place of training."""
    leaves_out = True
    """Whether giving a client no weight means leaving it out."""
    tasks: "tuple[Task, ...]" = ()
    """The exchanges that it has beside the round's own."""
    default_rounds: int | None = None
    default_learning_rate: float | None = None

    @property
    def server_rows(self) -> int:
        """The trusted rows that it needs at the server."""
        return 0

    def least_clients(self, f: int, passed_on: int) -> int:
        """How many vectors it needs in order to tolerate f, and to pass on so many."""
        return passed_on

    def check(self, n: int, f: int) -> int:
        """Refuse n vectors if they cost too much. Return how many it passes on at most."""
        return n

    # The client half.

    def row_weights(self, local: Local) -> Floats:
        """Each row's weight in its client's loss, if the stage `weighs_rows`."""
        raise NotImplementedError

    def form(self, setup: Setup) -> dict[str, Field]:
        """The fields that it adds to each reply."""
        return {}

    def report(self, local: Local) -> Fields:
        """Their values. The pipeline zeroes those of a client with too few rows."""
        return {}

    # The server half.

    def start(self, server: Server, census: Census) -> Fields:
        """Refuse a federation that it cannot serve, and return its first memory."""
        return {}

    def announce(self, memory: Fields) -> Fields:
        """The values that it adds to each request."""
        return {}

    def apply(self, updates: Updates, now: Round, memory: Fields) -> Updates:
        """Judge, weigh or merge the updates, of which there is at least one."""
        return updates

    def rehearse(self, updates: Updates, f: int) -> Updates:
        """As much of `apply` as depends on the vectors alone, for attacks to tune against."""
        return updates

    def finish(self, server: Server, parameters: Floats, memory: Fields) -> Findings:
        """Say what else was learnt."""
        return Findings()


def descent_of(settings: TrainingSettings, learning_rate: float) -> Descent:
    """Local training as the settings describe it, at this round's rate."""
    return Descent(learning_rate, settings.local_epochs, settings.batch_size)


def by_client(server: Server, **columns: Floats) -> dict[str, dict[str, float | None]]:
    """A table for `Findings.details`: each client's value in each column, or None for NaN."""
    return {
        name: {column: defined(values[client]) for column, values in columns.items()}
        for client, name in enumerate(server.names)
    }
