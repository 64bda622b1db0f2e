"""PFAttack (Gao, Wang, Zhao, Yao and Wei 2024, arXiv 2410.06509)."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.attacks.base import Scene
from fairhold.attacks.published.false_rates import FalseRates
from fairhold.attacks.tools.knowledge import contested_class
from fairhold.attacks.tools.lesson import Lesson
from fairhold.attacks.tools.options import Count, Strength
from fairhold.attacks.tools.teaching import TeachingAttack
from fairhold.federation.messages import Fields, Request, Task


def cell_factors(shifts: Floats) -> Floats:
    """4λ by group and label: less on a group's positives where debiasing has raised its rate."""
    return np.asarray(4 * np.clip(0.25 + np.outer(shifts, [1, -1]), 0.01, 0.99))


@dataclass(frozen=True)
class PFAttack(TeachingAttack):
    """Undo the debiasing by fine-tuning, replace the model with the result, and report no bias.

    The authors weigh each group and label 1/4 ± δ, in the last two rounds. We start from the
    honest clients' own mix in place of 1/4, which keeps the accuracy on uneven labels, and attack
    in every round with δ averaged over the rounds, since a fresh δ swings between its limits.
    """

    gamma: Strength = 10.0
    epochs: Count = 5

    def lesson(self, scene: Scene, request: Request) -> Lesson:
        clients, own, contested = scene.clients, Lesson.own(scene), contested_class(scene)
        attribute = clients.setup.strata.required[0]
        groups = len(attribute.groups) + 1  # the first is for missing values
        group = attribute.group_of_stratum[own.strata] + 1

        def positives(parameters: Floats) -> Floats:
            predicted = own.weights * (own.objective.predict(own.logits(parameters)) == contested)
            return np.bincount(group, predicted, groups).astype(float)

        if "attack.reference" not in clients.cache:
            clients.cache["attack.reference"] = positives(own.learnt(scene.random("plain")))
        reference = clients.cache["attack.reference"]
        total = clients.memory.setdefault("attack.shifts", np.zeros((1, groups + 1)))[0]
        total += [*np.clip(ratio(positives(request.parameters) - reference, reference), -1, 1), 1]
        factors = cell_factors(self.gamma * total[:-1] / total[-1])
        return own.weighted(own.weights * factors[group, (own.labels == contested).astype(int)])

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        super().falsify(scene, task, request, replies)
        FalseRates().falsify(scene, task, request, replies)
