"""Gaussian noise (Blanchard et al. 2017)."""

from dataclasses import dataclass

from fairhold.arrays import Floats
from fairhold.attacks.tools.options import Strength
from fairhold.attacks.tools.vectors import VectorAttack, Vectors


@dataclass(frozen=True)
class GaussianNoise(VectorAttack):
    """Send independent Gaussian noise."""

    scale: Strength = 1.0

    def craft(self, vectors: Vectors) -> Floats:
        shape = len(vectors.attackers), vectors.sent.shape[1]
        return vectors.random().normal(0, self.scale, shape)
