"""True rows, false counts."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.knowledge import fields_of
from fairhold.federation.messages import Fields, Request, Role, Task


@dataclass(frozen=True)
class Inflate(Attack):
    """Report one's own rows truly, but claim many times as many of them."""

    factor: Annotated[int, Meta(ge=1)] = 30

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        counts = fields_of(scene, task, request, Role.ROWS, Role.POSITIVES)
        for name in {*counts, "mass", "squares", "scores"} & replies.keys():
            replies[name][scene.attackers] *= self.factor
