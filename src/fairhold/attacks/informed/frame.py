"""Getting an honest client excluded."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import ratio
from fairhold.attacks.base import Scene
from fairhold.attacks.informed.tau import ShrinkTau
from fairhold.attacks.tools.knowledge import witnesses
from fairhold.attacks.tools.rehearsal import rehearse
from fairhold.attacks.tools.sites import draw, own_rows, with_sites
from fairhold.data.cohort import Cohort
from fairhold.models.logistic import Logistic
from fairhold.objectives.strata import label_of, relabelled

SHARES = (0.05, 0.2, 0.5, 1.0)


@dataclass(frozen=True)
class Frame(ShrinkTau):
    """Make the most unusual honest client look guilty: crowd the centre, and contradict it."""

    def poison(self, scene: Scene) -> Cohort:
        target = _most_unusual(scene)
        trials = [_Framing(target, share) for share in SHARES]
        if len(scene.honest):
            trials.sort(key=lambda trial: rehearse(scene, trial).weights[target])
        return trials[0].poison(scene)


@dataclass(frozen=True)
class _Framing(ShrinkTau):
    target: int
    share: float
    """How many of each attacker's rows are the target's, with their labels flipped."""

    def poison(self, scene: Scene) -> Cohort:
        cohort, sites = scene.clients.cohort, {}
        for client in scene.attackers.tolist():
            rows, strata = draw(scene, client, (1 - self.share) * cohort.counts[client])
            wanted = round(self.share * cohort.counts[client].sum())
            copied = scene.random("frame", client).choice(own_rows(scene, self.target), wanted)
            flipped = relabelled(cohort.stratum[copied], 1 - label_of(cohort.stratum[copied]))
            sites[client] = np.append(rows, copied), np.append(strata, flipped)
        return with_sites(scene, sites)


def _most_unusual(scene: Scene) -> int:
    """The honest client whose mean row is the most standard errors from everyone's."""
    cohort, honest = scene.clients.cohort, witnesses(scene)
    model, ones = Logistic(cohort.features.width), np.ones((1, len(cohort.features)))
    sums = model.gradients(np.zeros(model.size), cohort.features, ones, cohort.client_offsets)[0]
    sizes = sums[honest, -1:]
    apart = ratio(sums[honest], sizes) - sums[honest].sum(axis=0) / sizes.sum()
    return int(honest[((apart**2).sum(axis=1) * sizes[:, 0]).argmax()])
