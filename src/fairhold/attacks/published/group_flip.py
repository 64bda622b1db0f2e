"""Label flip aimed at one group."""

from dataclasses import dataclass

import numpy as np

from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.knowledge import biased_labels, victim_strata
from fairhold.attacks.tools.options import Share
from fairhold.attacks.tools.rows import move_rows
from fairhold.data.cohort import Cohort
from fairhold.objectives.strata import relabelled


@dataclass(frozen=True)
class GroupFlip(Attack):
    """Take part honestly, with the victim group's rows labelled negative and the rest positive."""

    victim: str | None = None
    share: Share = 1.0
    promote: bool = True
    """Whether the other groups' labels are changed too."""

    def poison(self, scene: Scene) -> Cohort:
        strata, victim = scene.clients.setup.strata, victim_strata(scene, self.victim)
        labels = np.where(victim | self.promote, biased_labels(scene, victim), strata.labels)
        destination = relabelled(np.arange(len(strata)), labels, strata.classes)
        return move_rows(scene, destination, self.share)
