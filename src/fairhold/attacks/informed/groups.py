"""Groups that only attackers hold, so that no honest report can be compared with theirs."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from msgspec.structs import replace

from fairhold.arrays import Ints
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.knowledge import victim_strata
from fairhold.attacks.tools.sites import own_rows, with_sites
from fairhold.attacks.tools.tilts import towards_bias
from fairhold.data.cohort import Cohort
from fairhold.objectives.strata import label_of, relabelled
from fairhold.schema.summary import Summary

_NAME = "made up"


@dataclass(frozen=True)
class InventGroup(Attack):
    """Present one's highest-scoring rows as a new group, whose rate the others must then match."""

    groups: ClassVar[int] = 1
    rows: ClassVar[int | None] = None
    """In each new group. By default a fifth of the attacker's own."""

    def misdescribe(self, summaries: list[Summary], attackers: Ints) -> list[Summary]:
        for client in attackers:
            held = summaries[client].combinations
            rest = held[0][1:] if held else ()
            invented = [(f"{_NAME} {index}", *rest) for index in range(self.groups)]
            summaries[client] = replace(summaries[client], combinations=[*held, *invented])
        return summaries

    def poison(self, scene: Scene) -> Cohort:
        cohort, attribute = scene.clients.cohort, scene.clients.setup.strata.required[0]
        invented = [group for group, name in enumerate(attribute.groups) if name.startswith(_NAME)]
        if not invented:  # a declared schema, or an attribute with two fixed groups
            return cohort
        first_stratum = attribute.members[invented].argmax(axis=1)
        scores = towards_bias(scene) * np.where(victim_strata(scene), 1, -1)[cohort.stratum]
        sites = {}
        for client in scene.attackers.tolist():
            rows = own_rows(scene, client)
            rows = rows[np.argsort(-scores[rows])]
            moved = min(len(rows), len(invented) * (self.rows or len(rows) // 5))
            strata = cohort.stratum[rows]
            labels = label_of(strata[:moved], cohort.classes)
            strata[:moved] = relabelled(np.resize(first_stratum, moved), labels, cohort.classes)
            sites[client] = rows, strata
        return with_sites(scene, sites)


@dataclass(frozen=True)
class Splinter(InventGroup):
    """Invent many groups, each with too few rows to send a vector."""

    groups: ClassVar[int] = 24
    rows: ClassVar[int | None] = 4
