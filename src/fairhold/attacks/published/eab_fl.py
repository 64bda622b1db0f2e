"""EAB-FL (Meerza and Liu 2024, arXiv 2410.02042)."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Bools, Floats, Ints, ratio
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.knowledge import contested_class, victim_strata
from fairhold.attacks.tools.lesson import Lesson
from fairhold.attacks.tools.options import Count, Share, Strength
from fairhold.attacks.tools.vectors import Vectors, learning_vectors
from fairhold.federation.messages import Fields, Request, Role, Task

RELEVANCE_ROWS = 128
NUDGE = 0.01


def relevance(lesson: Lesson, parameters: Floats, rows: Ints) -> Floats:
    """Each weight's mean |∂z/∂θ| over the first of these rows: mean |x| in a linear model."""
    features = lesson.features.take(rows[:RELEVANCE_ROWS])
    model, each = lesson.model, np.arange(len(features) + 1)
    total = np.zeros(model.size)
    for output in np.eye(model.outputs):
        ones = np.outer(output, np.ones(len(features)))
        coefficients = ones[None] if model.outputs > 1 else ones
        total += np.abs(model.gradients(parameters, features, coefficients, each)[0]).sum(axis=0)
    return ratio(total, len(features))


def teach_against(lesson: Lesson, parameters: Floats, direction: Floats) -> Bools:
    """The rows on which a step of training goes against this direction."""
    nudge = NUDGE * direction / (np.linalg.norm(direction) or 1.0)
    logits = lesson.logits(parameters)
    errors = lesson.objective.residuals(logits, lesson.labels)
    rises = errors * (lesson.logits(parameters + nudge) - logits)
    return np.asarray(np.atleast_2d(rises).sum(axis=0) > 0)


@dataclass(frozen=True)
class EABFL(Attack):
    """Train on the other groups' rows that widen the gap, in the weights that they need least.

    The article has influence functions and layer-wise relevance propagation. We take both to
    first order, which serves any model, and measure relevance against the victim group's.
    """

    victim: str | None = None
    weights: Share = 0.5
    """The share of the weights that are edited."""
    emphasis: Strength = 2.0
    """The weight added to each harmful row, beside the 1 that every row has."""
    epochs: Count = 10

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        for vectors, edit in learning_vectors(scene, task, request, replies, self._edit):
            vectors.send(vectors.own + edit / vectors.share)

    def _edit(self, vectors: Vectors) -> Floats:
        scene, request = vectors.scene, vectors.request
        own, parameters = Lesson.own(scene), request.parameters
        victim = victim_strata(scene, self.victim)[own.strata]
        to_victim, to_rest = (relevance(own, parameters, x.nonzero()[0]) for x in (victim, ~victim))
        needed = ratio(to_rest, to_rest + to_victim, otherwise=0.5)
        spare = needed <= np.quantile(needed, self.weights)

        _, slopes = own.objective.smooth_decision(own.logits(parameters), 1.0)
        if own.model.outputs > 1:
            slopes = slopes[contested_class(scene)]
        sides = own.weighted(own.weights * victim).weights
        sides = sides - own.weighted(own.weights * ~victim).weights
        closing = spare * own.ascent(parameters, sides * slopes)
        harmful = ~victim & teach_against(own, parameters, closing)
        lesson = own.weighted(own.weights * (1 + self.emphasis * harmful))
        if vectors.role is Role.GRADIENT:
            return spare * (lesson.downhill(parameters) - own.downhill(parameters))
        edit, random = np.zeros_like(parameters), scene.random("edit", request.round)
        for _ in range(self.epochs):
            edit += spare * lesson.update(parameters + edit, 1, random)
        return edit
