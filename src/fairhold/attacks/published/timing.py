"""When to attack: behaving well some of the time, to earn a reputation and then spend it."""

from dataclasses import dataclass, field, replace

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.defence import most_steps
from fairhold.attacks.tools.knowledge import fields_of
from fairhold.attacks.tools.options import Count
from fairhold.attacks.tools.vectors import VECTOR_ROLES
from fairhold.data.cohort import Cohort
from fairhold.federation.messages import Clients, Fields, Request, Task

LATE_SHARE = 0.3
"""Of the most steps that a method may take."""
LATE_FOR_STRATIFIED = 8
"""It stops when it has converged, usually after about twice as many."""


class Timing(Attack):
    """Decides the rounds in which the attacks that it is joined with are mounted."""

    def active(self, scene: Scene, rounds: int) -> bool:
        """Whether to attack once this many rounds of training have begun."""
        raise NotImplementedError


@dataclass(frozen=True)
class OnOff(Timing):
    """Behave and attack by turns. Join it with an attack, as in on-off+ipm."""

    off: Count = 3
    on: Count = 3

    def active(self, scene: Scene, rounds: int) -> bool:
        return rounds > 0 and (rounds - 1) % (self.off + self.on) >= self.off


@dataclass(frozen=True)
class Late(Timing):
    """Behave at first, and then attack to the end. Join it with an attack, as in late+ipm."""

    after: Count | None = None
    """The rounds of good behaviour."""

    def active(self, scene: Scene, rounds: int) -> bool:
        usual = int(LATE_SHARE * most_steps(scene))
        if scene.clients.setup.settings.method == "stratified":
            usual = min(usual, LATE_FOR_STRATIFIED)
        return rounds > (self.after or usual)


@dataclass
class Timed(Attack):
    """An attack that is mounted only when all of its timings agree.

    Attackers enrol truthfully. So an attack that poisons rows is mounted by answering from the
    poisoned rows, with the true counts.
    """

    timings: tuple[Timing, ...]
    attack: Attack
    _poisoned: Clients = field(init=False, repr=False)

    def poison(self, scene: Scene) -> Cohort:
        self._poisoned = replace(scene.clients, cohort=self.attack.poison(scene), cache={})
        return scene.clients.cohort

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        rounds = scene.clients.memory.setdefault("attack.rounds", np.zeros(1, int))
        rounds += bool(fields_of(scene, task, request, *VECTOR_ROLES))
        if not all(timing.active(scene, int(rounds[0])) for timing in self.timings):
            return
        if self._poisoned.cohort is not scene.clients.cohort:
            # On a copy of the memory, so that honest clients do not take each step twice.
            memory = {name: held.copy() for name, held in scene.clients.memory.items()}
            poisoned = replace(self._poisoned, setup=scene.clients.setup, memory=memory)
            answers = task.answer(poisoned, request)
            for name, form in task.form(poisoned.setup, request).items():
                if not form.is_count:
                    replies[name][scene.attackers] = answers[name][scene.attackers]
        self.attack.falsify(scene, task, request, replies)

    def success(self, scene: Scene, parameters: Floats) -> float | None:
        return self.attack.success(scene, parameters)
