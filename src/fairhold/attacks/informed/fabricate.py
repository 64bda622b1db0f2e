"""Outlier sites that are made up, yet agree with themselves in everything that they report."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.options import Strength
from fairhold.attacks.tools.sites import draw, with_sites
from fairhold.attacks.tools.tilts import towards_bias, towards_error
from fairhold.data.cohort import Cohort


def fabricate(scene: Scene, tilt: Floats, strengths: Floats | float) -> Cohort:
    """Keep each attacker's counts, and fill them with honest rows that are chosen to mislead."""
    counts = scene.clients.cohort.counts
    each = zip(
        scene.attackers.tolist(), np.broadcast_to(strengths, scene.attackers.shape), strict=True
    )
    return with_sites(
        scene, {i: draw(scene, i, counts[i], strength * tilt) for i, strength in each}
    )


@dataclass(frozen=True)
class Fabricate(Attack):
    """Pose as an unusual site, made of real rows that teach the model a false pattern."""

    tilt: Strength = 1.5

    def poison(self, scene: Scene) -> Cohort:
        return fabricate(scene, towards_error(scene), self.tilt)


@dataclass(frozen=True)
class FabricateBias(Fabricate):
    """Pose as an unusual site, made of real rows on which the gap runs the other way."""

    def poison(self, scene: Scene) -> Cohort:
        return fabricate(scene, towards_bias(scene), self.tilt)
