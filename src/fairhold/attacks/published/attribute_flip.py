"""False sensitive attributes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.knowledge import positive_strata, victim_strata
from fairhold.attacks.tools.options import Share
from fairhold.attacks.tools.rows import move_rows
from fairhold.data.cohort import Cohort


@dataclass(frozen=True)
class AttributeFlip(Attack):
    """Take part honestly, with rows swapped between the victim group and the rest.

    `telling` swaps only the rows that show the gap, so that the victim group seems to hold
    every row of the contested class. `all` swaps every row.
    """

    victim: str | None = None
    share: Share = 1.0
    rows: Literal["telling", "all"] = "telling"

    def poison(self, scene: Scene) -> Cohort:
        strata, victim = scene.clients.setup.strata, victim_strata(scene, self.victim)
        members = np.concatenate([attribute.members for attribute in strata.required])
        allowed = np.equal.outer(strata.labels, strata.labels) & np.not_equal.outer(victim, victim)
        # Of the strata on the other side, the one that agrees in most other attributes.
        opposite = np.where(allowed, members.T @ members, -1).argmax(axis=1)
        moves = allowed.any(axis=1) & ((victim != positive_strata(scene)) | (self.rows == "all"))
        return move_rows(scene, np.where(moves, opposite, np.arange(len(strata))), self.share)
