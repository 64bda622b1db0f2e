"""The server half of a pipeline: ask for updates, pass them through the stages, take the mean."""

import math
from dataclasses import dataclass, field

import numpy as np

from fairhold.arrays import Floats, generator, ratio
from fairhold.errors import InputError
from fairhold.federation.messages import Fields, Replies
from fairhold.federation.method import Findings, Method, State
from fairhold.federation.server import Server
from fairhold.methods.pipeline.census import Census
from fairhold.methods.pipeline.clients import UNCOUNTED, training_task
from fairhold.methods.pipeline.stage import Round, Stage, descent_of
from fairhold.methods.pipeline.updates import Updates
from fairhold.methods.robust.ndc import NDC
from fairhold.methods.robust.rules import RuleStage
from fairhold.models.compiled import CompiledModel
from fairhold.settings import MIN_ROWS, TrainingSettings

ROUNDS = 40
LOCAL_STEPS = 32
"""If the median client takes a half or a third as many in a round, the rounds make up for it."""
LEARNING_RATE = 0.5
MODULE_RATE = 0.2
"""The share of the default rate that a user's own module gets, since it may be deep."""
HISTORY = 20
"""About how many rounds get a line in the history, which costs half as much as training."""
EPOCHS_A_LINE = 10
"""With `local_steps` a line costs many rounds, so at least this many epochs lie between two."""
MOST_DRAWN = 100_000
"""Each client's `local_steps` are drawn and copied at once."""

_NO_WEIGHT = "were skipped, because no client with enough rows gave a usable reply."
_NONE_LEFT = "left the model unchanged, because {} kept no update."
_TOO_FEW = "had too few replies to tolerate {} Byzantine clients, so the rules tolerated fewer."


@dataclass(kw_only=True)
class PipelineState(State):
    """Beside the model: what each stage remembers, and whom it left out."""

    steps: int
    memories: list[Fields]
    offered: Floats
    """The rounds in which each client offered an update."""
    refused: Floats
    """Stages × clients: the rounds in which this was the stage that left it out."""
    incidents: dict[str, int] = field(default_factory=dict)
    """The number of rounds in which each thing worth a note happened."""

    def note(self, incident: str) -> None:
        """Count this round under an incident."""
        self.incidents[incident] = self.incidents.get(incident, 0) + 1


class Pipeline(Method[PipelineState]):
    """Stages that run left to right."""

    state_type = PipelineState

    def __init__(self, stages: dict[str, Stage]) -> None:
        self.names, self.stages = tuple(stages), tuple(stages.values())
        self.training = training_task(self.stages)
        self.tasks = (self.training, *(task for stage in self.stages for task in stage.tasks))
        self.server_rows = max(stage.server_rows for stage in self.stages)
        self.robust = any(stage.robust for stage in self.stages)

    def least_clients(self, f: int) -> int:
        """How many replies a round needs in order to tolerate f."""
        least = 1
        for stage in reversed(self.stages):
            least = stage.least_clients(f, least)
        return least

    def defend(self, vectors: Floats, f: int, weights: Floats | None = None) -> Floats:
        """What the robust stages make of an n × d array of updates, with no state or reports."""
        n = len(vectors)
        updates = Updates.received(vectors, np.arange(n), np.ones(n))
        updates = updates if weights is None else updates.weigh(weights)
        for stage in self.stages:
            updates = stage.rehearse(updates, f) if len(updates) else updates
        return updates.mean()

    def steps(self, server: Server) -> int:
        settings = server.setup.settings
        if settings.rounds:
            return settings.rounds
        defaults = (stage.default_rounds for stage in reversed(self.stages))
        rounds = next(filter(None, defaults), ROUNDS)
        if settings.local_steps:
            return rounds * max(LOCAL_STEPS // settings.local_steps, 1)
        if not self.stages[-1].sends_gradients:
            rounds *= int(np.clip(LOCAL_STEPS // (_batches(server) * settings.local_epochs), 1, 3))
        return rounds

    def start(self, server: Server) -> PipelineState:
        self._check_size(server)
        _check_steps(server.setup.settings)
        census, n = Census.of(server, self.robust), len(server.names)
        return PipelineState(
            parameters=server.setup.model.initial(generator(server.setup.settings.seed, "model")),
            influence=np.zeros(n),
            steps=self.steps(server),
            memories=[stage.start(server, census) for stage in self.stages],
            offered=np.zeros(n),
            refused=np.zeros((len(self.stages), n)),
        )

    def step(self, state: PipelineState, server: Server) -> PipelineState:
        steps, census = state.steps, Census.of(server, self.robust)
        settings = server.setup.settings
        descent = descent_of(settings, self._rate(server, state.step / steps))
        observed = _gets_a_line(server, state.step, steps)
        replies = self._collect(state, server, descent.learning_rate, observed)
        state.positives = (
            replies.spread("positives", len(server.names), np.nan) if observed else None
        )

        vectors = -replies["gradient"] if self.stages[-1].sends_gradients else replies["update"]
        if not all(isinstance(stage, RuleStage | NDC) for stage in self.stages):
            vectors = vectors.astype(float, copy=False)  # others could overflow in float32
        updates = Updates.received(vectors, replies.senders, census.weights)
        updates = updates.weigh(updates.weights)
        if not len(updates):
            state.note(_NO_WEIGHT)
            return state
        if len(updates) < self.least_clients(server.tolerate):
            state.note(_TOO_FEW.format(server.tolerate))
        now = Round(server, census, state.parameters, state.step, steps, descent, replies)
        updates = self._pass(updates, now, state)
        kept = max(1 - descent.learning_rate * settings.weight_decay, 0)
        state.parameters = kept * state.parameters + updates.mean()
        state.influence = state.influence + updates.influence
        if observed:
            self._explain(state, census)
        return state

    def finish(self, state: PipelineState, server: Server) -> Findings:
        self._explain(state, Census.of(server, self.robust))  # the run may have stopped early
        notes = [f"{n} of {state.step} rounds {what}" for what, n in state.incidents.items()]
        details = {}
        for name, stage, memory in zip(self.names, self.stages, state.memories, strict=True):
            found = stage.finish(server, state.parameters, memory)
            notes += found.notes
            if found.details:
                details[name] = found.details
        return Findings(details=details, notes=tuple(notes))

    def _check_size(self, server: Server) -> None:
        """A sample must withstand at least its proportional part of the Byzantine clients.

        Those that never enrolled count here, or a Byzantine client could end a run by staying away.
        """
        everyone = len(server.names)
        n = _sample_size(server, everyone)
        f = -(-server.tolerate * n // everyone)
        if n < (least := self.least_clients(f)):
            have = f"there are {n}" if n == everyone else f"a round samples {n} of the {everyone}"
            raise InputError(
                f"{server.setup.settings.method} needs at least {least} clients to tolerate "
                f"{f} Byzantine, but {have}."
            )
        for stage in self.stages:
            n = stage.check(n, f)

    def _rate(self, server: Server, elapsed: float) -> float:
        """By default the rate falls to 0 over the run, which damps the drift of unlike clients."""
        settings = server.setup.settings
        defaults = (stage.default_learning_rate for stage in reversed(self.stages))
        default = next(filter(None, defaults), LEARNING_RATE)
        default *= 1 if isinstance(server.setup.model, CompiledModel) else MODULE_RATE
        rate = settings.learning_rate or default
        return rate if settings.constant_rate else rate * (1 - elapsed) ** 2

    def _collect(
        self, state: PipelineState, server: Server, rate: float, observed: bool
    ) -> Replies:
        asked = server.enrolled
        if (size := _sample_size(server, len(asked))) < len(asked):
            asked = np.sort(server.random("sample").choice(asked, size, replace=False))
        values: Fields = {"learning_rate": np.array(rate)}
        if not observed and not any(stage.reads_positives for stage in self.stages):
            values[UNCOUNTED] = np.ones(())
        for stage, memory in zip(self.stages, state.memories, strict=True):
            values |= stage.announce(memory)
        replies = server.ask(self.training, state.parameters, to=asked, **values)
        server.require_majority(replies, len(asked))
        return replies

    def _pass(self, updates: Updates, now: Round, state: PipelineState) -> Updates:
        """Run the stages, and record which of them leaves out each client."""
        state.offered[updates.senders] += 1
        present = np.zeros(len(state.offered), bool)
        present[updates.senders] = True
        for index, stage in enumerate(self.stages):
            updates = stage.apply(updates, now, state.memories[index])
            before, present = present, updates.influence > 0
            state.refused[index] += stage.leaves_out * (before & ~present)
            if not present.any():
                state.note(_NONE_LEFT.format(self.names[index]))
                return updates.keep(np.zeros(len(updates), bool))
        return updates

    def _explain(self, state: PipelineState, census: Census) -> None:
        """A client is excluded if it is mostly left out, and has under a tenth of its due."""
        refused = state.refused.sum(axis=0)
        due = np.minimum(census.weights, 1 / len(refused))
        slighted = ratio(state.influence, state.influence.sum()) < 0.1 * due
        state.excluded, state.evidence = {}, {}
        for client in np.flatnonzero(refused > 0.1 * state.offered).tolist():
            out, offered = int(refused[client]), int(state.offered[client])
            stages = [self.names[index] for index in np.flatnonzero(state.refused[:, client])]
            record = state.excluded if slighted[client] and 2 * out > offered else state.evidence
            record[client] = (
                f"Its update got no weight from {' or '.join(stages)} in {out} of {offered} rounds."
            )


def _check_steps(settings: TrainingSettings) -> None:
    if not settings.local_steps:
        return
    if settings.local_epochs > 1:
        raise InputError("Give either --local-steps or --local-epochs.")
    if not MIN_ROWS <= (rows := settings.local_steps * settings.batch_size) <= MOST_DRAWN:
        raise InputError(
            f"--local-steps times --batch-size is {rows:,} rows a round, "
            f"and must be from {MIN_ROWS} to {MOST_DRAWN:,}."
        )


def _batches(server: Server) -> int:
    """The batches in an epoch of the median client."""
    return int(np.median(server.roll.rows.sum(axis=1))) // server.setup.settings.batch_size + 1


def _gets_a_line(server: Server, step: int, steps: int) -> bool:
    """Whether this round goes in the history."""
    apart = max(1, steps // HISTORY)
    if local_steps := server.setup.settings.local_steps:
        return (step + 1) % max(apart, EPOCHS_A_LINE * _batches(server) // local_steps) == 0
    return (steps - 1 - step) % apart == 0


def _sample_size(server: Server, clients: int) -> int:
    return math.ceil(round(server.setup.settings.participation * clients, 9))
