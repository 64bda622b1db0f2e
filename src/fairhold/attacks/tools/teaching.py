"""Attacks that train a model of their own and pull the federation's towards it."""

from fairhold.arrays import Floats
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.lesson import Lesson
from fairhold.attacks.tools.vectors import Vectors, learning_vectors
from fairhold.federation.messages import Fields, Request, Role, Task


class TeachingAttack(Attack):
    """Sends the change that a lesson makes to the current model.

    Where gradients are reported there is no local model, so it adds to the true gradient the
    difference that the lesson makes to the gradient of the attackers' loss.
    """

    epochs: int

    def lesson(self, scene: Scene, request: Request) -> Lesson:
        """What to train on in this round."""
        raise NotImplementedError

    def amplify(self, vectors: Vectors, change: Floats) -> Floats:
        """By default, scale the change so that it survives being averaged."""
        return change / vectors.share

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        for vectors, change in learning_vectors(scene, task, request, replies, self._change):
            pull = self.amplify(vectors, change)
            vectors.send(pull if vectors.role is Role.UPDATE else vectors.own + pull)

    def _change(self, vectors: Vectors) -> Floats:
        scene, parameters = vectors.scene, vectors.request.parameters
        lesson = self.lesson(scene, vectors.request)
        if vectors.role is Role.UPDATE:
            return lesson.update(parameters, self.epochs, vectors.random())
        return lesson.downhill(parameters) - Lesson.own(scene).downhill(parameters)
