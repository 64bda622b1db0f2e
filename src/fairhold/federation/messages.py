"""What the server asks, what clients answer, and the client's side of an exchange."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from fairhold.arrays import Array, Bools, Floats, Ints, generator
from fairhold.data.cohort import Cohort
from fairhold.federation.release import Noise, Release
from fairhold.models.base import Model
from fairhold.objectives.base import Objective, objective_of
from fairhold.objectives.fairness import Constraint, constraints
from fairhold.objectives.strata import Strata
from fairhold.settings import MIN_ROWS, TrainingSettings

Fields = dict[str, Array]
"""A reply's arrays by name. From a cohort, each has a first axis for the clients."""

LARGEST = 1e18
"""No honest value comes near this, and its square still fits in float32."""
MOST_ROWS = 1e13


class Role(Enum):
    """What a field means, whichever method reads it. Attacks choose their targets by this."""

    ROWS = auto()
    """Counts of rows."""
    POSITIVES = auto()
    """Counts of rows that get an answer: of two classes, the positive one."""
    UPDATE = auto()
    """A change to add to the parameters."""
    GRADIENT = auto()
    """A gradient of the loss."""
    BIAS_GRADIENT = auto()
    """A gradient of a positive rate or of a disparity."""
    LOSS = auto()
    BIAS = auto()
    """A disparity that the client measured itself."""
    OTHER = auto()


@dataclass(frozen=True)
class Field:
    """One client's array in a reply: screening refuses any other shape or range."""

    shape: tuple[int, ...]
    role: Role = Role.OTHER
    low: float = -LARGEST
    high: float = LARGEST

    @property
    def is_count(self) -> bool:
        """Whether the values are whole numbers of rows."""
        return self.role in (Role.ROWS, Role.POSITIVES)


def count_field(shape: tuple[int, ...], role: Role) -> Field:
    """A field of counts."""
    return Field(shape, role, 0, MOST_ROWS)


@dataclass(frozen=True)
class Setup:
    """What every party knows once the schema is agreed."""

    settings: TrainingSettings
    strata: Strata
    model: Model
    width: int
    """The number of encoded features."""
    dense_width: int = 0
    """How many of them come before the one-hot categories."""
    frequencies: Floats = field(default_factory=lambda: np.empty(0))
    """The share of rows in which each feature is present: 1 for a quantity."""
    noise: Noise = field(default_factory=Noise)
    favourable: int = 1
    """The label that people want to be given."""

    @property
    def objective(self) -> Objective:
        """The loss and the decision."""
        return objective_of(self.strata.classes)

    @cached_property
    def constraints(self) -> list[Constraint]:
        """The fairness target."""
        return constraints(self.strata, self.settings, self.favourable)

    @cached_property
    def comparisons(self) -> list[Floats]:
        """The group rates that the chosen metric compares."""
        return self.strata.comparisons(*self.settings.metrics)


@dataclass(frozen=True)
class Request:
    """One question, the same for every client that is asked."""

    task: str
    round: int
    parameters: Floats
    buffers: Floats
    values: Fields


@dataclass(frozen=True)
class Replies:
    """The replies that passed screening, in the order of the clients."""

    senders: Ints
    fields: Fields

    def __len__(self) -> int:
        return len(self.senders)

    def __getitem__(self, name: str) -> Array:
        return self.fields[name]

    def keep(self, chosen: Bools | Ints) -> "Replies":
        """Only the chosen replies."""
        return Replies(self.senders[chosen], {k: v[chosen] for k, v in self.fields.items()})

    def spread(self, name: str, clients: int, missing: float = 0.0) -> Array:
        """A field with a row for every client, filled in for those that did not reply."""
        values = self.fields[name]
        if len(values) == clients:
            return values
        spread = np.full((clients, *values.shape[1:]), missing)
        spread[self.senders] = values
        return spread


@dataclass(frozen=True)
class Clients:
    """All that a client half can see: every client in a simulation, or one deployed site."""

    setup: Setup
    cohort: Cohort
    held_out: Cohort
    min_rows: int = MIN_ROWS
    memory: Fields = field(default_factory=dict)
    """What clients carry between rounds, with a first axis for the clients. It starts at zero."""
    cache: Fields = field(default_factory=dict)
    """What can be computed again from the rows and the request. It is not saved."""
    release: Release = field(default_factory=Release)
    idle: tuple[int, ...] = ()
    """Simulated attackers whose own updates nobody reads, so that they need not be computed."""

    @cached_property
    def shareable(self) -> Bools:
        """The cells that are large enough for a vector to rest on."""
        return self.cohort.counts >= self.min_rows

    def with_buffers(self, buffers: Floats) -> "Clients":
        """The same clients, whose model has the running statistics that a request carries."""
        if not buffers.size:
            return self
        return replace(
            self, setup=replace(self.setup, model=self.setup.model.with_buffers(buffers))
        )

    def seeds(self, request: Request) -> Ints:
        """A seed for each client and round, which does not depend on the rest of the cohort."""
        return (self._identities + request.round * 0x9E3779B1) % 2**62

    @cached_property
    def _identities(self) -> Ints:
        seed = self.setup.settings.seed
        return np.array([generator(seed, name).integers(2**62) for name in self.cohort.names])


@dataclass(frozen=True)
class Task:
    """The client half of one kind of exchange, with the form that its replies must have."""

    name: str
    form: Callable[[Setup, Request], Mapping[str, Field]]
    answer: Callable[[Clients, Request], Fields]
    shares: Mapping[str, float] = field(default_factory=dict, compare=False)
    """Each field's share of a privacy budget. To give them is to promise that every figure leaves
    through `Clients.release`. A task with none cannot be protected."""
    repeated: bool = False
    """Whether it is asked in every round, and not once."""


Responder = Callable[[Task, Clients, Request], Fields]
"""How a cohort replies. Attacks and differential privacy wrap the honest one."""


def respond(task: Task, clients: Clients, request: Request) -> Fields:
    """Answer honestly."""
    return task.answer(clients, request)
