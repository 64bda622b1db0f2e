"""Distorting τ, the heterogeneity that the defence takes to be natural."""

from dataclasses import dataclass

import numpy as np

from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.informed.fabricate import fabricate
from fairhold.attacks.informed.forge import claim
from fairhold.attacks.tools.tilts import towards_bias
from fairhold.data.cohort import Cohort
from fairhold.federation.messages import Fields, Request, Task
from fairhold.methods.stratified.tasks import REPORT


@dataclass(frozen=True)
class SwellTau(Attack):
    """Spread out and claim much noise, so that a biased site passes as natural."""

    def poison(self, scene: Scene) -> Cohort:
        return fabricate(scene, towards_bias(scene), np.geomspace(0.4, 4, len(scene.attackers)))

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        if task is REPORT:
            replies["variances"][scene.attackers] *= 1e3


@dataclass(frozen=True)
class ShrinkTau(Attack):
    """Sit at the honest centre and claim no noise, so that honest differences stand out."""

    def poison(self, scene: Scene) -> Cohort:
        return claim(scene, scene.clients.cohort.counts[scene.attackers])

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        if task is REPORT:
            replies["variances"][scene.attackers] *= 1e-6
