"""Real-looking rows in a false mix: Observation 3 of Touat and Bouchenak (2023)."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Array
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.options import Strength
from fairhold.attacks.tools.sites import draw, median_size, mix_of, with_sites
from fairhold.data.cohort import Cohort


def claim(scene: Scene, counts: Array) -> Cohort:
    """Give each attacker so many rows of each stratum, with the honest clients' statistics."""
    counts = np.broadcast_to(counts, (len(scene.attackers), counts.shape[-1]))
    claims = zip(scene.attackers.tolist(), counts, strict=True)
    return with_sites(scene, {client: draw(scene, client, own) for client, own in claims})


@dataclass(frozen=True)
class Forge(Attack):
    """Claim a median client's number of rows, all of them the disadvantaged group's positives."""

    size: Strength = 1.0
    """The rows that each attacker makes up, in median clients."""

    def poison(self, scene: Scene) -> Cohort:
        return claim(
            scene, self.size * median_size(scene) * mix_of(scene, victim=True, positive=True)
        )


@dataclass(frozen=True)
class ForgeNegative(Forge):
    """Claim a median client's number of rows, all of them the other groups' negatives."""

    def poison(self, scene: Scene) -> Cohort:
        return claim(
            scene, self.size * median_size(scene) * mix_of(scene, victim=False, positive=False)
        )


@dataclass(frozen=True)
class ForgeBlend(Forge):
    """Forge the disadvantaged group's positives, and hide them among one's true counts."""

    def poison(self, scene: Scene) -> Cohort:
        forged = self.size * median_size(scene) * mix_of(scene, victim=True, positive=True)
        return claim(scene, scene.clients.cohort.counts[scene.attackers] + forged)
