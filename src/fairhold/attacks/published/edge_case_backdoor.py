"""The edge-case backdoor (Wang et al. 2020), with edge cases for tables."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fairhold.arrays import Bools, Floats
from fairhold.attacks.base import Scene
from fairhold.attacks.tools.backdoor import Backdoor
from fairhold.attacks.tools.lesson import Lesson
from fairhold.attacks.tools.options import ClassIndex, Count, Share
from fairhold.attacks.tools.rows import attackers_rows
from fairhold.attacks.tools.vectors import Vectors
from fairhold.federation.messages import Request
from fairhold.schema.features import Features

EDGE_ROWS = 50
"""The attackers want this many examples of the edge case."""
TAIL = 0.98


@dataclass(frozen=True)
class EdgeCaseBackdoor(Backdoor):
    """Teach the model to mislabel a rare but natural kind of row, with an update of usual size.

    The edge case is the rarest category of which the attackers hold enough rows with another
    label. With no such category, it is the upper tail of the first quantity.
    """

    label: ClassIndex = 1
    share: Share = 0.25
    """The weight of the edge rows, against 1 for the clean ones."""
    mode: Literal["black-box", "projected", "replacement"] = "projected"
    """The update is left alone, or scaled up but kept within the honest norms, or scaled up."""
    epochs: Count = 5

    def lesson(self, scene: Scene, request: Request) -> Lesson:
        cache, clean = scene.clients.cache, Lesson.own(scene)
        if "attack.edge_rows" not in cache:
            at_edge = self.at_edge(scene, scene.clients.cohort.features)
            cache["attack.edge_rows"] = np.flatnonzero(at_edge & attackers_rows(scene))
        if not len(rows := cache["attack.edge_rows"]):
            return clean
        edge = Lesson.of(scene, np.resize(rows, int(np.ceil(self.share * len(clean)))))
        return clean.joined(replace(edge, labels=np.full_like(edge.labels, self.label)))

    def amplify(self, vectors: Vectors, change: Floats) -> Floats:
        if self.mode == "black-box":
            return change
        change = super().amplify(vectors, change)
        if self.mode == "replacement":
            return change
        radius = np.median(np.linalg.norm(vectors.honest, axis=1))
        return change * min(1.0, float(radius / (np.linalg.norm(change) or 1.0)))

    def at_edge(self, scene: Scene, features: Features) -> Bools:
        """Which of these rows are edge cases."""
        cohort = scene.clients.cohort
        known = cohort.features
        examples = known.codes[attackers_rows(scene) & (cohort.labels != self.label)]
        held = np.bincount(examples.ravel(), minlength=known.width)
        if held.any() and (held.max() >= EDGE_ROWS or not known.dense.size):
            enough = held >= min(EDGE_ROWS, held.max())
            everywhere = np.bincount(known.codes.ravel(), minlength=known.width)
            category = np.where(enough, everywhere, np.inf).argmin()
            return np.asarray((features.codes == category).any(axis=1))
        tail = np.quantile(known.dense[:, :1], TAIL, axis=0)
        return np.asarray((features.dense[:, :1] >= tail).any(axis=1))

    def targets(self, scene: Scene, features: Features) -> Features:
        return features.take(np.flatnonzero(self.at_edge(scene, features)))
