"""Lies in what is agreed before training: the schema, and the features' moments."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec.structs import replace

from fairhold.arrays import Ints
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.knowledge import witnesses
from fairhold.federation.messages import Fields, Request, Task
from fairhold.methods.stratified.tasks import ENROL
from fairhold.schema.summary import ColumnSummary, Summary


@dataclass(frozen=True)
class PoisonSchema(Attack):
    """Claim absurd centres and scales, and flood every column with made-up common categories."""

    def misdescribe(self, summaries: list[Summary], attackers: Ints) -> list[Summary]:
        for client in attackers:
            rows = 1000 * summaries[client].rows
            columns = [_absurd(column, rows) for column in summaries[client].columns]
            summaries[client] = replace(summaries[client], rows=rows, columns=columns)
        return summaries


def _absurd(column: ColumnSummary, rows: int) -> ColumnSummary:
    if column.kind == "category":
        return replace(column, categories={f"made up {i}": rows // 20 for i in range(20)})
    return replace(column, present=rows, mean=1e9, deviation=1e9)


@dataclass(frozen=True)
class PoisonMoments(Attack):
    """Misstate the features' covariance, so that the useful directions are learnt slowly."""

    form: Literal["swell", "erase"] = "swell"

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        if task is not ENROL:
            return
        moments = replies["moments"]
        typical = moments[witnesses(scene)].mean(axis=0)
        # All of the lie goes along the intercept and the features that vary most with it.
        direction = typical[-1] + np.diag(typical) * (np.diag(typical) > 0.1)
        lie = np.outer(direction, direction) * (100 if self.form == "swell" else -100)
        moments[scene.attackers] = typical + lie
