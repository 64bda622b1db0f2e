"""Distorting τ, the heterogeneity that the defence takes to be natural."""

from dataclasses import dataclass

import numpy as np

from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.informed.fabricate import fabricate
from fairhold.attacks.informed.forge import claim
from fairhold.attacks.tools.tilts import towards_bias
from fairhold.data.cohort import Cohort


@dataclass(frozen=True)
class SwellTau(Attack):
    """Spread out and claim much noise, so that a biased site passes as natural."""

    def poison(self, scene: Scene) -> Cohort:
        return fabricate(scene, towards_bias(scene), np.geomspace(0.4, 4, len(scene.attackers)))


@dataclass(frozen=True)
class ShrinkTau(Attack):
    """Sit at the honest centre and claim no noise, so that honest differences stand out."""

    def poison(self, scene: Scene) -> Cohort:
        return claim(scene, scene.clients.cohort.counts[scene.attackers])
