"""Label flip."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairhold.arrays import Ints
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.options import Share
from fairhold.attacks.tools.rows import move_rows
from fairhold.data.cohort import Cohort
from fairhold.objectives.strata import relabelled


@dataclass(frozen=True)
class LabelFlip(Attack):
    """Take part honestly, on rows whose labels are flipped: y becomes K - 1 - y."""

    share: Share = 1.0
    labels: Literal["both", "positive", "negative"] = "both"
    """The true labels that are flipped."""

    def poison(self, scene: Scene) -> Cohort:
        strata = scene.clients.setup.strata
        if self.labels != "both":
            strata.require_binary(f"label-flip.labels={self.labels}")
        flipped: dict[str, Ints | int] = {
            "both": strata.classes - 1 - strata.labels,
            "positive": 0,
            "negative": 1,
        }
        destination = relabelled(np.arange(len(strata)), flipped[self.labels], strata.classes)
        return move_rows(scene, destination, self.share)
