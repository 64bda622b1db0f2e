"""Trying attacks on a private copy of the method in use, and mounting the most harmful."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.adversary import Adversary
from fairhold.attacks.tools.defence import most_steps, stand_in
from fairhold.data.cohort import Cohort
from fairhold.errors import RunError
from fairhold.federation.local import LocalRuntime
from fairhold.federation.loop import run_rounds
from fairhold.federation.messages import Fields, Request, Task
from fairhold.methods import build_method
from fairhold.metrics import gaps
from fairhold.settings import Settings

ROUNDS = 12
"""A rehearsal is cut short. By then it shows which attacks the method resists."""
REFINEMENTS = 3
FIRST_STRIDE = 2.5

Family = Callable[[float], Attack]
"""An attack at each strength, where 1 is the first to try."""


@dataclass(frozen=True)
class Posing(Attack):
    """Take part honestly on rows that have been made up."""

    cohort: Cohort

    def poison(self, scene: Scene) -> Cohort:
        return self.cohort


class Rehearsed(Attack):
    """Chooses what to do by rehearsal, before it enrols."""

    for_gap = False
    """Whether it wants only the widest gap, and not the most regret."""
    _chosen = Attack()

    def families(self, scene: Scene) -> Sequence[Family]:
        """The attacks to choose from."""
        raise NotImplementedError

    def choose(self, scene: Scene) -> Attack:
        """The attack to mount."""
        return most_harmful(scene, self.families(scene), self.for_gap)

    def poison(self, scene: Scene) -> Cohort:
        self._chosen = self.choose(scene)
        return self._chosen.poison(scene)

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        self._chosen.falsify(scene, task, request, replies)


def most_harmful(scene: Scene, families: Sequence[Family], for_gap: bool = False) -> Attack:
    """Try each family once, then search the strength of the most harmful."""
    if not len(scene.honest):  # a lone deployed site has nobody to rehearse with
        return families[0](1.0)
    harms = [rehearse(scene, family(1.0), for_gap) for family in families]
    family, most = families[int(np.argmax(harms))], max(harms)
    strength, stride, turned = 1.0, FIRST_STRIDE, False
    for _ in range(REFINEMENTS):
        if (harm := rehearse(scene, family(strength * stride), for_gap)) > most:
            strength, most, turned = strength * stride, harm, True
        else:  # the peak lies within a stride, once both sides are known to be lower
            stride, turned = stride ** (-0.5 if turned else -1), True
    return family(strength)


def rehearse(scene: Scene, attack: Attack, for_gap: bool = False) -> float:
    """On the honest clients' rows, the error rate plus the gap past the target, or the gap."""
    setup, cohort = scene.clients.setup, scene.clients.cohort
    assert isinstance(setup.settings, Settings)
    settings = msgspec.structs.replace(setup.settings, rounds=min(most_steps(scene), ROUNDS))
    clients = replace(scene.clients, setup=replace(setup, settings=settings), memory={}, cache={})
    adversary = Adversary(attack, clients, scene.attackers, scene.tolerate)
    runtime = LocalRuntime(adversary.clients, adversary.respond)
    server = stand_in(replace(scene, clients=clients), runtime)
    try:
        state = run_rounds(build_method(settings), server).state
    except RunError:
        return np.inf
    logits = server.setup.model.logits(state.parameters, cohort.features)
    yeses = cohort.cell_sums(cohort.weighted(setup.objective.decide(logits)))
    rows, positives = (each[scene.honest].sum(axis=0) for each in (cohort.mass, yeses))
    gap = 0.0
    if for_gap or setup.constraints:
        gap = np.nan_to_num(gaps.largest_gap(rows, positives, setup.comparisons))
    error = 1 - gaps.accuracy(rows, positives)
    return float(gap if for_gap else error + max(gap - settings.max_gap, 0))
