"""What an attack may see and change."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fairhold.arrays import Floats, Ints, generator
from fairhold.data.cohort import Cohort
from fairhold.federation.messages import Clients, Fields, Request, Task

if TYPE_CHECKING:
    from fairhold.schema.summary import Summary


@dataclass(frozen=True)
class Scene:
    """What attackers know: in a simulation, every client's rows and replies.

    At a deployed site the cohort is the attacker alone, and `honest` is empty.
    """

    clients: Clients
    """Every client, with the attackers' rows as poisoned so far."""
    attackers: Ints
    honest: Ints
    tolerate: int

    def random(self, *purpose: str | int) -> np.random.Generator:
        """A generator for this purpose."""
        return generator(self.clients.setup.settings.seed, "attack", *purpose)


class Attack:
    """An attack overrides what it needs. It is a frozen dataclass whose fields are its options.

    What it carries between rounds goes in `scene.clients.memory`, so that runs resume.
    """

    reads_own = True
    """Whether it uses the updates that the attackers would honestly have sent."""

    def misdescribe(self, summaries: list["Summary"], attackers: Ints) -> list["Summary"]:
        """Lie while the schema is agreed."""
        return summaries

    def poison(self, scene: Scene) -> Cohort:
        """Change the attackers' rows, once, before they enrol."""
        return scene.clients.cohort

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        """Overwrite the attackers' part of `replies`, which holds every client's honest answer."""

    def success(self, scene: Scene, parameters: Floats) -> float | None:
        """The attack's own measure of success on the final model, if it has one."""
        return None
