"""Moving τ, the (f + 1)-th largest excess of a pull over its noise, which sets the allowances."""

from dataclasses import dataclass

import numpy as np

from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.informed.fabricate import fabricate
from fairhold.attacks.informed.forge import claim
from fairhold.attacks.tools.sites import median_size, typical_mix
from fairhold.attacks.tools.tilts import towards_bias
from fairhold.data.cohort import Cohort


@dataclass(frozen=True)
class SwellTau(Attack):
    """Hide the gap at graded strengths, so that the farthest honest client sets every allowance."""

    def poison(self, scene: Scene) -> Cohort:
        return fabricate(scene, towards_bias(scene), np.geomspace(0.4, 4, len(scene.attackers)))


@dataclass(frozen=True)
class ShrinkTau(Attack):
    """Sit at the honest centre with no noise, so that honest clients which differ are limited."""

    def poison(self, scene: Scene) -> Cohort:
        return claim(scene, median_size(scene) * typical_mix(scene))
