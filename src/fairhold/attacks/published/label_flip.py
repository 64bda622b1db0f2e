"""Label flip."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairhold.arrays import Ints
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.options import Share
from fairhold.attacks.tools.rows import move_rows
from fairhold.data.cohort import Cohort
from fairhold.objectives.strata import BINARY, label_of, relabelled


@dataclass(frozen=True)
class LabelFlip(Attack):
    """Take part honestly, on rows whose labels are flipped."""

    share: Share = 1.0
    labels: Literal["both", "positive", "negative"] = "both"
    """The true labels that are flipped."""

    def poison(self, scene: Scene) -> Cohort:
        stratum = np.arange(len(scene.clients.setup.strata))
        flipped: dict[str, Ints | int] = {
            "both": 1 - label_of(stratum, BINARY),
            "positive": 0,
            "negative": 1,
        }
        return move_rows(scene, relabelled(stratum, flipped[self.labels], BINARY), self.share)
