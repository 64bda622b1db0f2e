"""The trivial baseline: always the commonest answer."""

import numpy as np

from fairhold.errors import InputError
from fairhold.federation.method import Method, State
from fairhold.federation.server import Server
from fairhold.models.compiled import CompiledModel


def voted_label(server: Server) -> np.intp:
    """Each client has one vote, so false counts cannot outweigh an honest majority. Of more than
    two classes, each pair is voted on, and the one that wins most often is taken (Copeland)."""
    held = server.setup.strata.by_label(server.roll.rows).sum(axis=1)
    return np.argmax([np.sign(np.sign(own[:, None] - held).sum(axis=0)).sum() for own in held.T])


class Constant(Method[State]):
    """Give everyone the label that most clients find commoner, so every gap is 0."""

    def steps(self, server: Server) -> int:
        return 0

    def start(self, server: Server) -> State:
        if not isinstance(server.setup.model, CompiledModel):
            raise InputError("constant needs a built-in model, whose intercept it can find.")
        strata = server.setup.strata
        parameters = np.zeros(server.setup.model.size)
        parameters[-len(strata.answers) :] = np.where(strata.answers == voted_label(server), 1, -1)
        return State(parameters=parameters, influence=np.sign(server.roll.rows.sum(axis=1)))

    def step(self, state: State, server: Server) -> State:
        return state
