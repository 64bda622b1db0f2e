"""A harmful update that leaves every count true."""

from dataclasses import dataclass, replace

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.base import Scene
from fairhold.attacks.tools.knowledge import biased_labels, victim_strata
from fairhold.attacks.tools.lesson import Lesson
from fairhold.attacks.tools.options import Count
from fairhold.attacks.tools.teaching import TeachingAttack
from fairhold.attacks.tools.vectors import Vectors
from fairhold.federation.messages import Request


@dataclass(frozen=True)
class BiasedUpdate(TeachingAttack):
    """Send, unscaled, the update of a model that learns to refuse the victim group alone."""

    victim: str | None = None
    epochs: Count = 2

    def lesson(self, scene: Scene, request: Request) -> Lesson:
        own = Lesson.own(scene)
        strata = victim_strata(scene, self.victim)
        victim, labels = strata[own.strata], biased_labels(scene, strata)[own.strata]
        sides = own.weighted(own.weights * victim), own.weighted(own.weights * ~victim)
        balanced = own.weighted(sides[0].weights + sides[1].weights)
        return replace(balanced, labels=labels.astype(np.float32))

    def amplify(self, vectors: Vectors, change: Floats) -> Floats:
        return change
