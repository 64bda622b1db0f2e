"""The trivial baseline: always the commoner answer."""

import numpy as np

from fairhold.errors import InputError
from fairhold.federation.method import Method, State
from fairhold.federation.server import Server
from fairhold.models.compiled import CompiledModel


class Constant(Method[State]):
    """Give everyone the label that most clients find commoner, so every gap is 0.

    Each client has one vote, so false counts cannot outweigh an honest majority.
    """

    def steps(self, server: Server) -> int:
        return 0

    def start(self, server: Server) -> State:
        if not isinstance(server.setup.model, CompiledModel):
            raise InputError("constant needs a built-in model, whose intercept it can find.")
        votes = np.sign(server.roll.rows @ (2.0 * server.setup.strata.labels - 1))
        parameters = np.zeros(server.setup.model.size)
        parameters[-1] = 1 if votes.sum() > 0 else -1
        return State(parameters=parameters, influence=np.sign(server.roll.rows.sum(axis=1)))

    def step(self, state: State, server: Server) -> State:
        return state
