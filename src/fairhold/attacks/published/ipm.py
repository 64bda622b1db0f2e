"""Inner-product manipulation (Xie, Koyejo and Gupta 2019)."""

from dataclasses import dataclass

from fairhold.arrays import Floats
from fairhold.attacks.tools.options import Strength
from fairhold.attacks.tools.vectors import VectorAttack, Vectors


@dataclass(frozen=True)
class IPM(VectorAttack):
    """Send a negative multiple of the honest mean (inner-product manipulation).

    An unweighted mean turns round once ε > (n − f)/f.
    """

    epsilon: Strength = 2.0

    reads_own = False

    def craft(self, vectors: Vectors) -> Floats:
        mean: Floats = vectors.honest.mean(axis=0)
        return -self.epsilon * mean
