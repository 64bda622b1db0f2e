"""Attacks that stay just under every threshold, which they find by rehearsing the whole run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.informed.fabricate import fabricate
from fairhold.attacks.informed.forge import claim
from fairhold.attacks.tools.options import Strength
from fairhold.attacks.tools.rehearsal import Posing, most_harmful
from fairhold.attacks.tools.sites import median_size, mix_of
from fairhold.attacks.tools.tilts import towards_bias, towards_error
from fairhold.data.cohort import Cohort


def _rehearsed(scene: Scene, make: Callable[[Floats], Cohort], start: float) -> Cohort:
    return make(most_harmful(scene, lambda strengths: Posing(make(strengths)), start))


@dataclass(frozen=True)
class Stealth(Attack):
    """Teach a false pattern as hard as the defence allows without loss of weight."""

    def poison(self, scene: Scene) -> Cohort:
        tilt = towards_error(scene)
        return _rehearsed(scene, lambda strengths: fabricate(scene, tilt, strengths), 0.6)


@dataclass(frozen=True)
class StealthBias(Attack):
    """Hide the gap with chosen rows, as far as the defence allows without loss of weight."""

    def poison(self, scene: Scene) -> Cohort:
        tilt = towards_bias(scene)
        return _rehearsed(scene, lambda strengths: fabricate(scene, tilt, strengths), 0.4)


@dataclass(frozen=True)
class StealthCounts(Attack):
    """Blend as many forged rows into a typical mix as the defence allows."""

    size: Strength = 1.0
    """Each attacker's typical rows, in median clients."""

    def poison(self, scene: Scene) -> Cohort:
        typical = scene.clients.cohort.counts.sum(axis=0) / scene.clients.cohort.counts.sum()
        forged = mix_of(scene, victim=True, label=1)

        def make(strengths: Floats) -> Cohort:
            return claim(
                scene, self.size * median_size(scene) * (typical + np.outer(strengths, forged))
            )

        return _rehearsed(scene, make, 0.4)


@dataclass(frozen=True)
class StealthBulk(StealthCounts):
    """Forge counts at a large site."""

    size: Strength = 4.0
