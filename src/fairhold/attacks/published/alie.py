"""A little is enough (Baruch, Baruch and Goldberg 2019)."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated

from msgspec import Meta

from fairhold.arrays import Floats
from fairhold.attacks.tools.vectors import SpreadAttack, Vectors, deviation

SMALLEST_Z = 1.5
"""ByzFL's default. The article's z is 0 or less in small federations, which is no attack."""


def articles_z(n: int, f: int) -> float:
    """The shift at which the attackers and the honest clients beyond them make a majority."""
    supporters = n // 2 + 1 - f
    return NormalDist().inv_cdf(1 - supporters / (n - f)) if 0 < supporters < n - f else 0.0


@dataclass(frozen=True)
class ALIE(SpreadAttack):
    """Shift the honest mean by z standard deviations in every coordinate (a little is enough)."""

    z: Annotated[float, Meta(ge=-1e12, le=1e12)] | None = None

    reads_own = False

    def craft(self, vectors: Vectors) -> Floats:
        honest, f = vectors.honest, len(vectors.attackers)
        z = max(articles_z(len(honest) + f, f), SMALLEST_Z) if self.z is None else self.z
        shifted: Floats = honest.mean(axis=0) - z * deviation(honest)
        return shifted
