"""False counts of predicted positives (Touat and Bouchenak 2023, Observation 2)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairhold.arrays import Floats, Ints, ratio
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.answers import counts_of, recounted, rounded
from fairhold.attacks.tools.knowledge import contested_class, fields_of, rows_behind, victim_strata
from fairhold.federation.messages import Fields, Request, Role, Task

SWEEPS = 3


@dataclass(frozen=True)
class FalseRates(Attack):
    """Lie about who is predicted positive, to hide the gap or to enlarge it.

    `hide` lies just enough to level the pooled rates. `reverse` claims that all of the victim
    group and none of the rest are positive, so that a mitigation pushes the wrong way.
    `enlarge` claims the opposite, so that it overshoots.
    """

    goal: Literal["hide", "reverse", "enlarge"] = "hide"
    victim: str | None = None

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        for name in fields_of(scene, task, request, Role.POSITIVES):
            rows = rows_behind(scene, name, replies)
            # A histogram has a count for each threshold, and the same lie is told at each.
            for at in np.ndindex(replies[name].shape[2:]):
                positives = replies[name][:, :, *at]
                claimed = self._positives(scene, positives, rows.reshape(rows.shape[:2]))
                positives[scene.attackers] = claimed
        for name, field in fields_of(scene, task, request, Role.BIAS).items():
            sign = np.where(replies[name].sum(axis=0) < 0, -1, 1)
            claim = {"hide": 0, "reverse": -1, "enlarge": 1}[self.goal] * sign
            replies[name][scene.attackers] = np.clip(claim, field.low, field.high)

    def _positives(self, scene: Scene, positives: Floats, rows: Floats) -> Floats:
        setup, strata, attackers = scene.clients.setup, scene.clients.setup.strata, scene.attackers
        most, contested = strata.per_entry(rows), contested_class(scene)
        claimed = np.minimum(positives, most)

        def claim(answer: int, counts: Floats) -> Floats:
            own = claimed[attackers]
            return recounted(strata, own, answer, counts, np.zeros_like(own), most[attackers])

        if self.goal != "hide":
            praised = victim_strata(scene, self.victim) == (self.goal == "reverse")
            lie = claim(contested, np.where(praised, rows[attackers], 0.0))
            return lie if setup.settings.weight else rounded(setup, lie)
        # Levelling one class moves the others, so go round again, and end on the contested one.
        answers = sorted(strata.answers, key=lambda answer: answer == contested)
        for answer in answers * min(len(answers), SWEEPS):
            for comparison in setup.comparisons:
                if (members := counts_of(strata, comparison, answer)).any():
                    counts = counts_of(strata, claimed, answer)
                    claimed[attackers] = claim(answer, level(counts, rows, members, attackers))
        return rounded(setup, claimed[attackers])


def level(positives: Floats, rows: Floats, members: Floats, attackers: Ints) -> Floats:
    """The attackers' positives that bring the groups' pooled rates closest together."""
    own, spare = positives[attackers], (rows - positives)[attackers]
    sizes, counts, falls, rises = (members @ x.sum(axis=0) for x in (rows, positives, own, spare))
    floor = ratio(counts - falls, sizes, otherwise=0.0).max()
    ceiling = ratio(counts + rises, sizes, otherwise=1.0).min()
    rate = np.clip(ratio(counts.sum(), sizes.sum()), min(floor, ceiling), max(floor, ceiling))
    wanted = rate * sizes - counts
    raised = np.clip(ratio(wanted, rises), 0, 1) @ members
    lowered = np.clip(ratio(-wanted, falls), 0, 1) @ members
    levelled: Floats = own + spare * raised - own * lowered
    return levelled
