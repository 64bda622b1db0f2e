"""Turning the defence against an honest client."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.knowledge import most_unusual
from fairhold.attacks.tools.rehearsal import Family, Rehearsed
from fairhold.attacks.tools.sites import draw, own_rows, with_sites
from fairhold.data.cohort import Cohort
from fairhold.objectives.strata import label_of, relabelled


@dataclass
class Frame(Rehearsed):
    """Make the most unusual honest client look guilty: crowd the centre, and contradict it."""

    for_gap = True

    def families(self, scene: Scene) -> Sequence[Family]:
        target = most_unusual(scene)
        return [lambda strength: _Framing(target, min(0.3 * strength, 1))]


@dataclass(frozen=True)
class _Framing(Attack):
    target: int
    share: float
    """How many of each attacker's rows are the target's, each under the next label."""

    def poison(self, scene: Scene) -> Cohort:
        cohort, sites = scene.clients.cohort, {}
        for client in scene.attackers.tolist():
            rows, strata = draw(scene, client, (1 - self.share) * cohort.counts[client])
            wanted = round(self.share * cohort.counts[client].sum())
            copied = scene.random("frame", client).choice(own_rows(scene, self.target), wanted)
            true = cohort.stratum[copied]
            flipped = relabelled(true, label_of(true + 1, cohort.classes), cohort.classes)
            sites[client] = np.append(rows, copied), np.append(strata, flipped)
        return with_sites(scene, sites)
