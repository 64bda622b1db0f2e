"""Values that arithmetic cannot survive."""

from dataclasses import dataclass
from typing import Literal

from fairhold.attacks.base import Attack, Scene
from fairhold.federation.messages import Fields, Request, Task


@dataclass(frozen=True)
class NaN(Attack):
    """Send NaN, or infinity, in place of everything but counts."""

    value: Literal["nan", "inf", "-inf"] = "nan"

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        for name, field in task.form(scene.clients.setup, request).items():
            if not field.is_count:
                replies[name] = replies[name].astype(float)
                replies[name][scene.attackers] = float(self.value)
