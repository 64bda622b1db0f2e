"""The server half of a method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from fairhold.arrays import Floats
from fairhold.federation.messages import Task
from fairhold.federation.server import Server
from fairhold.metrics.calibration import UNCHANGED, Calibration
from fairhold.settings import TrainingSettings


@dataclass(kw_only=True)
class State:
    """All that a server half carries between rounds.

    A method adds its own fields in a subclass. They are checkpointed, so they may hold only
    arrays, numbers, strings, and lists, dicts or dataclasses of these.
    """

    parameters: Floats
    influence: Floats
    """Each client's weight in the model so far, on any scale."""
    step: int = 0
    """Steps taken. The loop counts them."""
    done: bool = False
    """Set by a method that finishes before its planned number of steps."""
    excluded: dict[int, str] = field(default_factory=dict)
    """The clients left out of the model, each with the evidence."""
    disproved: list[int] = field(default_factory=list)
    """Those of them whose reports no rows could have produced. They are left out of the bound."""
    evidence: dict[int, str] = field(default_factory=dict)
    """What is known against clients that were kept."""
    positives: Floats | None = None
    """Predicted positives in each cell at the last step, if the method asks. NaN is no reply."""


MethodState = TypeVar("MethodState", bound=State)


@dataclass(frozen=True)
class Findings:
    """What a method has to tell about a finished run, beyond its state."""

    details: dict[str, Any] = field(default_factory=dict)
    """Plain JSON values for `result.json`."""
    notes: tuple[str, ...] = ()
    limited: tuple[int, ...] = ()
    """The clients whose counts were too extreme to cover in full, the most extreme first."""
    optimism: Floats | None = None
    """As in `Claims`. Without it, only held-out rows can speak for new people."""
    constant: bool = False
    """Whether the model gives everyone the same answer, which no report can dispute."""
    calibration: Calibration = UNCHANGED
    """The slopes and intercept that turn a logit into the log-odds of a positive label."""


class Method(ABC, Generic[MethodState]):
    """A server half, and the tasks that are its client half. It keeps no state of its own.

    A method with options is a dataclass of them. Name yours as `--method file.py:Class`.
    """

    state_type: ClassVar[type[State]] = State
    tasks: tuple[Task, ...] = ()
    exact_tasks: tuple[Task, ...] = ()
    """Further tasks, which are never asked where rows are protected."""
    server_rows: int = 0
    """How many trusted rows the method is defined to hold at the server."""

    def check(self, settings: TrainingSettings) -> None:
        """Refuse settings that the method cannot honour, before any client is asked."""

    @abstractmethod
    def steps(self, server: Server) -> int:
        """The most steps that the method will take."""

    @abstractmethod
    def start(self, server: Server) -> MethodState:
        """Refuse a federation that the method cannot serve, and do any exchanges that come once."""

    @abstractmethod
    def step(self, state: MethodState, server: Server) -> MethodState:
        """Do one round and return the next state. `state.parameters` is not changed in place."""

    def finish(self, state: MethodState, server: Server) -> Findings:
        """Say what else was learnt."""
        return Findings()
