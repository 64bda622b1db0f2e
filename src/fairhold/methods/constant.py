"""The trivial baseline: always the commonest answer."""

import numpy as np

from fairhold.errors import InputError
from fairhold.federation.method import Method, State
from fairhold.federation.server import Server
from fairhold.models.compiled import CompiledModel


class Constant(Method[State]):
    """Give everyone the label that most clients find commoner, so every gap is 0."""

    def steps(self, server: Server) -> int:
        return 0

    def start(self, server: Server) -> State:
        if not isinstance(server.setup.model, CompiledModel):
            raise InputError("constant needs a built-in model, whose intercept it can find.")
        strata = server.setup.strata
        parameters = np.zeros(server.setup.model.size)
        parameters[-len(strata.answers) :] = np.where(strata.answers == server.voted_label(), 1, -1)
        return State(parameters=parameters, influence=np.sign(server.roll.rows.sum(axis=1)))

    def step(self, state: State, server: Server) -> State:
        return state
