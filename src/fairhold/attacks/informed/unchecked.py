"""Lies in the two messages of `stratified` that no other message can contradict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.combined import Combined
from fairhold.attacks.tools.knowledge import victim_strata
from fairhold.attacks.tools.rehearsal import Family, Rehearsed
from fairhold.attacks.tools.sites import typical_sites
from fairhold.attacks.tools.vectors import vectors_in
from fairhold.federation.messages import Fields, Request, Role, Task
from fairhold.federation.release import GRID
from fairhold.methods.stratified.tasks import HISTOGRAM


@dataclass(frozen=True)
class _Slopes(Attack):
    strength: float

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        side = np.where(victim_strata(scene), 1, -1)
        for vectors in vectors_in(scene, task, request, replies, (Role.BIAS_GRADIENT,)):
            lean = side[vectors.cell[-1]] if vectors.cell else 1
            noise = scene.random("slopes").choice([-1, 1], vectors.sent.shape[1])
            size = np.abs(vectors.honest.mean(axis=0))
            vectors.send(vectors.own + self.strength * lean * noise * size)


@dataclass
class FalseSlopes(Rehearsed):
    """Misstate the gradients of the groups' rates, so that closing the gap bends the model."""

    def families(self, scene: Scene) -> Sequence[Family]:
        sites = typical_sites(scene)
        return [lambda strength: Combined((sites, _Slopes(0.3 * strength)))]


@dataclass(frozen=True)
class _Scores(Attack):
    shifts: tuple[float, float]
    """What is added to the logits of the negative rows, and of the positive ones."""

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        if task is HISTOGRAM:
            for stratum, label in enumerate(scene.clients.setup.strata.labels):
                places = GRID.searchsorted(GRID - self.shifts[int(label)]).clip(max=len(GRID) - 1)
                scores = replies["scores"][:, stratum]
                scores[scene.attackers] = scores[scene.attackers][:, places]


@dataclass
class FalseScores(Rehearsed):
    """Train honestly, then misstate the last histogram, so that a poor threshold is chosen."""

    def families(self, scene: Scene) -> Sequence[Family]:
        scene.clients.setup.strata.require_binary("false-scores")
        sites = typical_sites(scene)

        def shifted(negatives: float, positives: float, strength: float) -> Attack:
            return Combined((sites, _Scores((strength * negatives, strength * positives))))

        return [partial(shifted, *shifts) for shifts in ((0.4, 0), (0.4, -0.4))]
