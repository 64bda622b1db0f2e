"""Attacks joined by +."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fairhold.arrays import Floats, Ints
from fairhold.attacks.base import Attack, Scene
from fairhold.data.cohort import Cohort
from fairhold.federation.messages import Fields, Request, Task

if TYPE_CHECKING:
    from fairhold.schema.summary import Summary


@dataclass(frozen=True)
class Combined(Attack):
    """Several attacks, left to right: each works on what the one before it left."""

    parts: tuple[Attack, ...]

    def misdescribe(self, summaries: list["Summary"], attackers: Ints) -> list["Summary"]:
        for part in self.parts:
            summaries = part.misdescribe(summaries, attackers)
        return summaries

    def poison(self, scene: Scene) -> Cohort:
        for part in self.parts:
            clients = replace(scene.clients, cohort=part.poison(scene), cache={})
            scene = replace(scene, clients=clients)
        return scene.clients.cohort

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        for part in self.parts:
            part.falsify(scene, task, request, replies)

    def success(self, scene: Scene, parameters: Floats) -> float | None:
        """That of the first part that has a measure."""
        rates = (part.success(scene, parameters) for part in self.parts)
        return next((rate for rate in rates if rate is not None), None)
