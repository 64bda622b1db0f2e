"""A shift of the gradients that is shaped to pass the checks of `stratified`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.vectors import Vectors, vectors_in
from fairhold.federation.messages import Fields, Request, Role, Task
from fairhold.models.linear import LinearModel


@dataclass(frozen=True)
class Veiled(Attack):
    """Shift each true gradient, in the ways that cannot contradict the earlier reports."""

    direction: Callable[[Floats], Floats]
    """From a stratum's honest vectors to the direction to pull against."""
    strength: float

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        model = scene.clients.setup.model
        for vectors in vectors_in(scene, task, request, replies, (Role.GRADIENT,)):
            whole = self.direction(vectors.honest)
            direction = (
                _between_classes(whole, model.outputs) if isinstance(model, LinearModel) else whole
            )
            stretch = np.linalg.norm(whole) / (np.linalg.norm(direction) or 1.0)
            strengths = np.full(len(vectors.attackers), self.strength * float(stretch))
            shift = -np.outer(strengths, direction)
            if isinstance(model, LinearModel):
                shift = _veil(vectors, shift, model)
            vectors.send(vectors.own + shift)
        scene.clients.memory["attack.parameters"] = request.parameters[None]


def _between_classes(vector: Floats, outputs: int) -> Floats:
    """The vector less what K classes share, to which no softmax responds."""
    table = vector.reshape(len(vector) // outputs, outputs)
    return vector if outputs == 1 else (table - table.mean(axis=1, keepdims=True)).ravel()


def _feasible(updates: Floats, shares: Floats, right: Floats) -> Floats:
    """A category's gradient is limited by its share of the rows, and sums to 0 over K classes."""
    table, shares = (each.reshape(len(each), -1, len(right)) for each in (updates, shares))
    table = np.clip(table, (right - 1) * shares, right * shares)
    if len(right) > 1:
        wrong = table * (1 - right)
        wrong *= np.minimum(1, ratio(shares, -wrong.sum(axis=2, keepdims=True)))
        table = wrong - right * wrong.sum(axis=2, keepdims=True)
    return table.reshape(updates.shape)


def _veil(vectors: Vectors, shift: Floats, model: LinearModel) -> Floats:
    clients, parameters = vectors.scene.clients, vectors.request.parameters
    cache, memory = clients.cache, clients.memory
    if not parameters.any():  # here the gradient commits the mean features
        return np.zeros_like(shift)
    if "attack.means" not in cache:
        ones = np.ones((1, *model.logits(parameters, clients.cohort.features).shape))
        cache.update(clients.release.means(clients, vectors.request, ("attack.means",), ones))
    cells, right = (vectors.attackers, vectors.cell[0]), clients.setup.strata.right[vectors.cell[0]]
    dense = model.quantities * model.outputs

    shares, own = cache["attack.means"][cells], vectors.own
    shift[:, dense:] = (_feasible(own + shift, shares, right) - own)[:, dense:]
    shift[:, -model.outputs :] = 0

    # A gradient must also grow along the last step. Quantities have no limit, so they make up for
    # the rest.
    shifts = memory.setdefault("attack.shifts", np.zeros_like(cache["attack.means"]))
    step = parameters - memory.get("attack.parameters", parameters[None])[0]
    excess = np.maximum((shift - shifts[cells]) @ step, 0)
    shift[:, :dense] -= np.outer(
        excess, np.linalg.pinv(_between_classes(step[:dense], len(right))[:, None])
    )
    shifts[cells] = shift
    return shift
