"""The round loop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from fairhold.errors import InputError
from fairhold.federation.checkpoint import Checkpoint, Snapshot
from fairhold.federation.method import Method, State
from fairhold.federation.server import Diverged, Server
from fairhold.federation.tasks import BUFFERS
from fairhold.result import Progress
from fairhold.storage import pack, unpack

OnProgress = Callable[[int, int], None]
"""Told the steps done and the most that there will be."""

DIVERGED = 1e12
"""Features are standardised, so no useful parameter comes near this."""


@dataclass
class Course:
    """How far a run has come."""

    state: State
    history: list[Progress] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def run_rounds(
    method: Method[Any],
    server: Server,
    observe: Callable[[State], Progress] | None = None,
    progress: OnProgress | None = None,
    checkpoint: Checkpoint | None = None,
) -> Course:
    """Take the method's steps, from the checkpoint if it has been saved before."""
    if checkpoint and (snapshot := checkpoint.load()):
        if checkpoint.is_first_format:
            snapshot = _recounted(snapshot, checkpoint, method, server)
        course = _restore(snapshot, method, server)
    else:
        server.enrol()
        course = Course(method.start(server))
    steps, saved = method.steps(server), time.monotonic()
    with _deferred_interrupt(enabled=checkpoint is not None) as interrupted:
        while course.state.step < steps and not course.state.done:
            if not _advance(course, method, server):
                break
            if observe and course.state.positives is not None:
                course.history.append(observe(course.state))
            if progress:
                progress(course.state.step, steps)
            if checkpoint and (interrupted or time.monotonic() - saved >= checkpoint.interval):
                checkpoint.save(_snapshot(checkpoint.run, course, server))
                saved = time.monotonic()
            if interrupted:
                raise KeyboardInterrupt
    return course


def _advance(course: Course, method: Method[Any], server: Server) -> bool:
    """Take one step, unless it diverges."""
    parameters, taken = course.state.parameters, course.state.step
    refusals = server.roll.refusals.copy()
    if server.setup.model.buffers.size and len(measured := server.ask(BUFFERS, parameters)):
        server.adopt_buffers(np.median(measured["buffers"], axis=0))
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            state = method.step(course.state, server)
        if not np.abs(state.parameters).max() < DIVERGED:
            raise Diverged
    except Diverged:
        course.state = replace(course.state, parameters=parameters)
        server.roll.refusals = refusals  # overflowing is no evidence against a client
        course.notes.append(
            f"Training diverged at step {taken + 1} and stopped there, keeping the last finite "
            "model. Lower the learning rate, or use a method that bounds each client's influence."
        )
        return False
    state.step = taken + 1
    course.state = state
    return True


def _snapshot(run: str, course: Course, server: Server) -> Snapshot:
    memory, buffers = server.runtime.memory(), server.setup.model.buffers
    return Snapshot(run, pack(course.state), server.roll, memory, buffers, course.history)


def _recounted(
    snapshot: Snapshot, checkpoint: Checkpoint, method: Method[Any], server: Server
) -> Snapshot:
    """A snapshot of format 1 with a new census, since a site may now hide its small strata."""
    server.roll.exchanges = snapshot.ledger.exchanges
    server.enrol()
    before, now = snapshot.ledger.rows, server.roll.rows
    try:
        size = len(unpack(snapshot.state, method.state_type).parameters)
    except msgspec.DecodeError:
        size = None
    alike = before.shape == now.shape and (before == now)[before * now > 0].all()
    if not alike or size != server.setup.model.size:
        raise InputError(
            f"{checkpoint.path} belongs to an unfinished run of fairhold 0.1 with other settings "
            "or data. Repeat that run, naming the defaults that it had (--model logistic, and "
            "--alpha 0.5 for a simulated split), or delete the file."
        )
    return replace(snapshot, ledger=server.roll)


def _restore(snapshot: Snapshot, method: Method[Any], server: Server) -> Course:
    server.roll = snapshot.ledger
    server.runtime.memory().update(snapshot.memory)
    server.adopt_buffers(snapshot.buffers)
    return Course(unpack(snapshot.state, method.state_type), snapshot.history)


@contextmanager
def _deferred_interrupt(*, enabled: bool) -> Iterator[list[int]]:
    """Note Ctrl-C rather than raise it, so that a step ends whole. A second one raises."""
    received: list[int] = []
    if not enabled or threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    previous = signal.signal(signal.SIGINT, note)
    try:
        yield received
    finally:
        signal.signal(signal.SIGINT, previous)
