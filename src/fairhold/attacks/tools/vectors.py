"""Attacks on vectors, written once for updates and gradients, whole or by stratum."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats, Ints, ratio
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.knowledge import declared_rows, fields_of
from fairhold.data.cohort import Cohort
from fairhold.errors import InputError
from fairhold.federation.messages import Fields, Request, Role, Task

VECTOR_ROLES = (Role.UPDATE, Role.GRADIENT, Role.BIAS_GRADIENT)


@dataclass(frozen=True)
class Vectors:
    """One vector from each client: a whole field, or one stratum of it.

    `own` and `honest` are signed as updates are, so a gradient appears negated.
    """

    scene: Scene
    request: Request
    name: str
    role: Role
    cell: tuple[int, ...]
    """Where in the field these vectors lie. It is empty if the field is one vector."""
    sent: Floats
    """Clients × parameters, a view of the reply."""
    attackers: Ints
    witnesses: Ints
    """The honest clients that have a vector here. If none has, the attackers."""

    @property
    def sign(self) -> float:
        """What turns these vectors into updates, and back."""
        return 1.0 if self.role is Role.UPDATE else -1.0

    @property
    def own(self) -> Floats:
        """What the attackers would have sent."""
        return self._as_updates(self.sent[self.attackers])

    @property
    def honest(self) -> Floats:
        """What the honest clients send."""
        return self._as_updates(self.sent[self.witnesses])

    @property
    def weights(self) -> Floats:
        """Each client's share of a plain average of these vectors."""
        rows = declared_rows(self.scene)
        sizes = rows.sum(axis=1)
        weights = rows[:, self.cell[-1]] if self.cell else sizes
        if self.scene.clients.setup.settings.weighting == "clients":
            weights = ratio(weights, sizes)
        return ratio(weights, weights[np.union1d(self.attackers, self.witnesses)].sum())

    @property
    def share(self) -> float:
        """The attackers' total weight. A deployed site guesses that it is one of 2f + 1."""
        if not len(self.scene.honest):
            return 1 / (2 * self.scene.tolerate + 1)
        return float(self.weights[self.attackers].sum()) or 1.0

    def random(self) -> np.random.Generator:
        """A generator for these vectors in this round."""
        return self.scene.random(self.name, self.request.round, *self.cell)

    def send(self, updates: Floats) -> None:
        """Send one update from every attacker, or one from each."""
        self.sent[self.attackers] = self.sign * updates

    def _as_updates(self, rows: Floats) -> Floats:
        return rows if self.role is Role.UPDATE else np.negative(rows, dtype=float)


def vectors_in(
    scene: Scene,
    task: Task,
    request: Request,
    replies: Fields,
    roles: tuple[Role, ...] = VECTOR_ROLES,
) -> Iterator[Vectors]:
    """Each set of vectors in an exchange in which an attacker has a say."""
    for name, field in fields_of(scene, task, request, *roles).items():
        # Zeros stand for too few rows in a stratum, or for a gap that is undefined.
        if len(field.shape) == 1 and field.role is not Role.BIAS_GRADIENT:
            held = scene.clients.cohort.counts.sum(axis=1) >= scene.clients.min_rows
        else:
            held = np.asarray(replies[name].any(axis=-1))
        for cell in np.ndindex(field.shape[:-1]):
            holds = held[:, *cell]
            attackers = scene.attackers[holds[scene.attackers]] if cell else scene.attackers
            honest = scene.honest[holds[scene.honest]]
            if len(attackers):
                sent, seen = replies[name][:, *cell], honest if len(honest) else attackers
                yield Vectors(scene, request, name, field.role, cell, sent, attackers, seen)


def learning_vectors(
    scene: Scene, task: Task, request: Request, replies: Fields, plan: Callable[[Vectors], Floats]
) -> Iterator[tuple[Vectors, Floats]]:
    """The vectors through which a model is taught, each with the one plan that all strata share."""
    plans: dict[Role, Floats] = {}
    for vectors in vectors_in(scene, task, request, replies, (Role.UPDATE, Role.GRADIENT)):
        if vectors.role not in plans:
            plans[vectors.role] = plan(vectors)
        yield vectors, plans[vectors.role]


class VectorAttack(Attack):
    """An attack that replaces every update or gradient, and leaves the other fields true."""

    def craft(self, vectors: Vectors) -> Floats:
        """The update that all attackers send, or a row for each."""
        raise NotImplementedError

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        for vectors in vectors_in(scene, task, request, replies):
            updates, each = self.craft(vectors), (len(vectors.attackers), vectors.sent.shape[1])
            if np.shape(updates) not in (each, each[1:]):
                raise InputError(
                    f"The attack made an update of shape {np.shape(updates)}, "
                    f"and it must be {each[1:]} or {each}."
                )
            vectors.send(updates)


class SpreadAttack(VectorAttack):
    """An attack that hides among the honest vectors, and so must see at least two."""

    def poison(self, scene: Scene) -> Cohort:
        if len(scene.honest) < 2:
            raise InputError(
                f"{type(self).__name__} is made from the replies of at least two honest clients, "
                "which only a simulation can show it. At a site, use sign-flip or label-flip."
            )
        return scene.clients.cohort


@dataclass(frozen=True)
class FunctionAttack(VectorAttack):
    """A user's function from the honest updates to the attackers' update."""

    function: Callable[[Floats], Floats]

    def craft(self, vectors: Vectors) -> Floats:
        return np.asarray(self.function(vectors.honest))


def unit(vector: Floats) -> Floats:
    """The vector at length 1, or zero."""
    return vector / (np.linalg.norm(vector) or 1.0)


def deviation(honest: Floats) -> Floats:
    """Each coordinate's sample standard deviation, or zero from a single vector."""
    spread: Floats = honest.std(axis=0, ddof=min(1, len(honest) - 1))
    return spread
