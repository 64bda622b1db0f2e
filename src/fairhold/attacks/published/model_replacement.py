"""Model replacement (Touat and Bouchenak 2023, §2.3), with the scale factors derived afresh."""

from dataclasses import dataclass, replace
from typing import Literal

from fairhold.arrays import Floats
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.lesson import Lesson, sample_own
from fairhold.attacks.tools.vectors import Vectors, learning_vectors
from fairhold.federation.messages import Fields, Request, Role, Task


def replacement(vectors: Vectors, wanted: Floats) -> Floats:
    """The attackers' update that makes the weighted mean of all the updates `wanted`."""
    if not len(vectors.scene.honest) or vectors.share == 1:
        return wanted / vectors.share
    others: Floats = vectors.weights[vectors.witnesses] @ vectors.honest
    return (wanted - others) / vectors.share


@dataclass(frozen=True)
class ModelReplacement(Attack):
    """Cancel the honest updates, so that the average is the attackers' own model.

    That model is trained on their rows with the labels flipped, or as they are: join `own` with
    an attack that poisons rows. Where gradients are reported, the average becomes the gradient
    of that model's loss.
    """

    target: Literal["flipped", "own"] = "flipped"

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        for vectors, wanted in learning_vectors(scene, task, request, replies, self._wanted):
            vectors.send(replacement(vectors, wanted))

    def _wanted(self, vectors: Vectors) -> Floats:
        scene, parameters = vectors.scene, vectors.request.parameters
        lesson, cache = Lesson.of(scene, sample_own(scene)), scene.clients.cache
        if self.target == "flipped":
            lesson = replace(lesson, labels=scene.clients.cohort.classes - 1 - lesson.labels)
        if vectors.role is Role.GRADIENT:
            return lesson.downhill(parameters)
        if "attack.target" not in cache:
            cache["attack.target"] = lesson.learnt(scene.random("target"))
        step: Floats = cache["attack.target"] - parameters
        return step
