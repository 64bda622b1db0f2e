"""Mimic (Karimireddy, He and Jaggi 2022)."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.tools.vectors import SpreadAttack, Vectors


def most_extreme(honest: Floats) -> int:
    """The row that lies farthest along the direction of greatest variance.

    The article approaches that direction by power iteration. Here it is exact.
    """
    centred = honest - honest.mean(axis=0)
    return int(np.abs(np.linalg.eigh(centred @ centred.T).eigenvectors[:, -1]).argmax())


@dataclass(frozen=True)
class Mimic(SpreadAttack):
    """Copy the honest client that was most extreme in the first round, so that it counts more."""

    def craft(self, vectors: Vectors) -> Floats:
        memory, key = vectors.scene.clients.memory, f"attack.mimic.{vectors.name}{vectors.cell}"
        if key not in memory:
            memory[key] = vectors.witnesses[[most_extreme(vectors.honest)]]
        copied: Floats = vectors.sent[memory[key][0]]
        return vectors.sign * copied
