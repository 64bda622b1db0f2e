"""What a server can do with rows of its own."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fairhold.arrays import Floats
from fairhold.data.cohort import Cohort
from fairhold.errors import InputError
from fairhold.federation.server import Server
from fairhold.methods.pipeline.descent import descend
from fairhold.methods.pipeline.stage import Count, Round, Stage
from fairhold.metrics.gaps import accuracies, measurable_gaps
from fairhold.models.linear import LinearModel


@dataclass(frozen=True)
class TrustedStage(Stage):
    """A stage that is defined with `rows` clean rows at the server."""

    rows: Count = 1_000

    @property
    def server_rows(self) -> int:
        return self.rows


def trusted_rows(server: Server) -> Cohort:
    """The server's rows, as a cohort of one."""
    assert server.data is not None  # `coordinate` refuses to start without them
    return server.data


def require_groups(name: str, server: Server) -> None:
    """Refuse server rows on which no gap can be measured."""
    rows = server.setup.strata.per_entry(trusted_rows(server).counts[0])
    if any(np.count_nonzero(members @ rows) < 2 for members in server.setup.comparisons):
        raise InputError(
            f"{name} measures the gap on the server's rows, and they hold fewer than two of the "
            f"groups compared. Raise the option {name}.rows."
        )


def reference_update(now: Round, stratum_weights: Floats | float = 1.0) -> Floats:
    """The server's own update, from about as many steps as a median client takes."""
    data, steps = trusted_rows(now.server), now.census.local_steps(now.descent)
    batches = math.ceil(len(data.features) / now.descent.batch_size)
    updates = descend(
        now.setup,
        now.parameters,
        data,
        data.per_row(np.asarray(stratum_weights)),
        replace(now.descent, epochs=max(1, round(np.median(steps[steps > 0]) / batches))),
        now.server.random("reference").integers(2**62, size=1),
    )
    update: Floats = updates[0].astype(float)
    return update


class Validator:
    """Scores the models `parameters + mixtures @ vectors` on the server's rows."""

    def __init__(self, server: Server, parameters: Floats, vectors: Floats) -> None:
        self.setup, self.data = server.setup, trusted_rows(server)
        self.models = np.vstack([vectors, parameters])
        self.linear = isinstance(self.setup.model, LinearModel)
        if self.linear:  # the logits of a mixture are the mixture of the logits
            self.logits = self._logits(self.models).astype(np.float32)

    def score(self, mixtures: Floats) -> tuple[Floats, Floats]:
        """Each mixture's accuracy, and its gap in each comparison."""
        counts = self.counts(mixtures)
        return accuracies(*counts), measurable_gaps(*counts, self.setup.comparisons)

    def counts(self, mixtures: Floats) -> tuple[Floats, Floats]:
        """Each stratum's rows, and each mixture's counts of predictions."""
        mixtures = np.column_stack([mixtures, np.ones(len(mixtures))])
        if self.linear:
            logits = mixtures.astype(np.float32) @ self.logits
        else:
            logits = np.vstack([self._logits(mixture[None] @ self.models) for mixture in mixtures])
        rows, held = self.data.counts[0].astype(float), np.flatnonzero(self.data.counts[0])
        outputs, starts = self.setup.model.outputs, self.data.cell_offsets[held]
        by_output = logits.reshape(len(mixtures), outputs, -1).swapaxes(0, 1).reshape(outputs, -1)
        answers = self.setup.objective.decide(by_output).reshape(outputs, len(mixtures), -1)
        positives = np.zeros((outputs, len(mixtures), len(rows)))
        positives[..., held] = np.add.reduceat(answers, starts, axis=2, dtype=np.int32)
        return rows, np.moveaxis(positives, 0, -1).reshape(len(mixtures), -1)

    def _logits(self, models: Floats) -> Floats:
        logits = [self.setup.model.logits(model, self.data.features) for model in models]
        return np.reshape(logits, (len(models), -1))
