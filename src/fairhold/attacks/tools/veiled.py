"""A shift of the gradients that is shaped to pass the checks of `stratified`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.vectors import Vectors, vectors_in
from fairhold.federation.messages import Fields, Request, Role, Task
from fairhold.models.linear import LinearModel
from fairhold.objectives.strata import label_of


@dataclass(frozen=True)
class Veiled(Attack):
    """Shift each true gradient, in the ways that cannot contradict what was enrolled."""

    direction: Callable[[Floats], Floats]
    """From a stratum's honest vectors to the direction to pull against."""
    strengths: Floats
    """One for each attacker."""

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        checked = isinstance(scene.clients.setup.model, LinearModel)
        for vectors in vectors_in(scene, task, request, replies, (Role.GRADIENT,)):
            strengths = self.strengths[np.searchsorted(scene.attackers, vectors.attackers)]
            shift = -np.outer(strengths, self.direction(vectors.honest))
            vectors.send(vectors.own + (_veil(vectors, shift) if checked else shift))
        scene.clients.memory["attack.parameters"] = request.parameters[None]


def _veil(vectors: Vectors, shift: Floats) -> Floats:
    clients, parameters = vectors.scene.clients, vectors.request.parameters
    cache, memory, dense = clients.cache, clients.memory, clients.setup.dense_width
    if not parameters.any():  # here the gradient follows from the enrolled mean
        return np.zeros_like(shift)
    if "attack.means" not in cache:
        ones = np.ones((1, len(clients.cohort.features)))
        cache["attack.means"] = clients.release.means(clients, vectors.request, ("means",), ones)[
            "means"
        ]
    cells, label = (vectors.attackers, vectors.cell[0]), label_of(vectors.cell[0])

    # A category's gradient is limited by its share of the rows.
    shares, own = cache["attack.means"][cells], vectors.own
    shift[:, dense:] = (np.clip(own + shift, (label - 1) * shares, label * shares) - own)[:, dense:]
    shift[:, -1] = 0

    # Quantities have no such limit, so they make up for the rest in the two directions in which
    # a gradient is checked: along the weights, and along the last step.
    shifts = memory.setdefault("attack.shifts", np.zeros_like(cache["attack.means"]))
    step = parameters - memory.get("attack.parameters", parameters[None])[0]
    excess = np.column_stack([shift @ parameters, (shift - shifts[cells]) @ step])
    shift[:, :dense] -= np.maximum(excess, 0) @ np.linalg.pinv(np.c_[parameters, step][:dense])
    shifts[cells] = shift
    return shift
