"""Changing the attackers' rows."""

import numpy as np

from fairhold.arrays import Bools, Ints
from fairhold.attacks.base import Scene
from fairhold.data.cohort import Cohort


def attackers_rows(scene: Scene, share: float = 1.0) -> Bools:
    """Which rows are the attackers', or a random share of those."""
    held = np.isin(scene.clients.cohort.client, scene.attackers)
    held[held] = scene.random("rows").random(held.sum()) < share
    return held


def move_rows(scene: Scene, destination: Ints, share: float = 1.0) -> Cohort:
    """The cohort with a share of the attackers' rows moved from stratum s to `destination[s]`."""
    cohort = scene.clients.cohort
    stratum = np.where(attackers_rows(scene, share), destination[cohort.stratum], cohort.stratum)
    return cohort.with_rows(np.arange(len(stratum)), cohort.client, stratum)
