"""Sign flip."""

from dataclasses import dataclass

from fairhold.arrays import Floats
from fairhold.attacks.tools.options import Strength
from fairhold.attacks.tools.vectors import VectorAttack, Vectors


@dataclass(frozen=True)
class SignFlip(VectorAttack):
    """Send the opposite of the true update or gradient."""

    scale: Strength = 1.0

    def craft(self, vectors: Vectors) -> Floats:
        return -self.scale * vectors.own
