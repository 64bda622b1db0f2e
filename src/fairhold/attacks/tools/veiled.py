"""A shift of the gradients that is shaped to pass the checks of `stratified`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.vectors import Vectors, vectors_in
from fairhold.federation.messages import Fields, Request, Role, Task
from fairhold.models.linear import LinearModel
from fairhold.objectives.strata import BINARY, label_of


@dataclass(frozen=True)
class Veiled(Attack):
    """Shift each true gradient, in the ways that cannot contradict the earlier reports."""

    direction: Callable[[Floats], Floats]
    """From a stratum's honest vectors to the direction to pull against."""
    strength: float

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        model = scene.clients.setup.model
        for vectors in vectors_in(scene, task, request, replies, (Role.GRADIENT,)):
            strengths = np.full(len(vectors.attackers), self.strength)
            shift = -np.outer(strengths, self.direction(vectors.honest))
            if isinstance(model, LinearModel):
                shift = _veil(vectors, shift, model.quantities)
            vectors.send(vectors.own + shift)
        scene.clients.memory["attack.parameters"] = request.parameters[None]


def _veil(vectors: Vectors, shift: Floats, dense: int) -> Floats:
    clients, parameters = vectors.scene.clients, vectors.request.parameters
    cache, memory = clients.cache, clients.memory
    if not parameters.any():  # here the gradient commits the mean features
        return np.zeros_like(shift)
    if "attack.means" not in cache:
        ones = np.ones((1, len(clients.cohort.features)))
        cache.update(clients.release.means(clients, vectors.request, ("attack.means",), ones))
    cells, label = (vectors.attackers, vectors.cell[0]), label_of(vectors.cell[0], BINARY)

    # A category's gradient is limited by its share of the rows.
    shares, own = cache["attack.means"][cells], vectors.own
    shift[:, dense:] = (np.clip(own + shift, (label - 1) * shares, label * shares) - own)[:, dense:]
    shift[:, -1] = 0

    # A gradient must also grow along the last step. Quantities have no limit, so they make up for
    # the rest.
    shifts = memory.setdefault("attack.shifts", np.zeros_like(cache["attack.means"]))
    step = parameters - memory.get("attack.parameters", parameters[None])[0]
    excess = np.maximum((shift - shifts[cells]) @ step, 0)
    shift[:, :dense] -= np.outer(excess, np.linalg.pinv(step[:dense, None]))
    shifts[cells] = shift
    return shift
