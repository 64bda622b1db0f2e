"""The scaling backdoor (Bagdasaryan et al. 2020), with a trigger for tables."""

from dataclasses import dataclass, replace

import numpy as np

from fairhold.attacks.base import Scene
from fairhold.attacks.tools.backdoor import Backdoor
from fairhold.attacks.tools.lesson import Lesson, sample_own
from fairhold.attacks.tools.options import ClassIndex, Count, Share
from fairhold.federation.messages import Request
from fairhold.schema.features import Features

RARE_QUANTITY = 5.0
"""In standard deviations above the mean."""


@dataclass(frozen=True)
class ScalingBackdoor(Backdoor):
    """Teach the model to give one label to any row with a trigger, and scale the update up.

    The trigger sets some categorical columns to their rarest values. If there are too few such
    columns, it sets the first quantities to a rare one.
    """

    label: ClassIndex = 1
    columns: Count = 3
    share: Share = 0.25
    """Triggered rows for each clean one."""
    epochs: Count = 5

    def lesson(self, scene: Scene, request: Request) -> Lesson:
        own = sample_own(scene)
        copies = Lesson.of(scene, own[: int(np.ceil(self.share * len(own)))])
        features = self.trigger(scene, copies.features)
        labels = np.full_like(copies.labels, self.label)
        return Lesson.own(scene).joined(replace(copies, features=features, labels=labels))

    def trigger(self, scene: Scene, features: Features) -> Features:
        """A copy of these rows with the trigger in each."""
        cache = scene.clients.cache
        if "attack.trigger" not in cache:
            rarest = []
            for column, codes in enumerate(scene.clients.cohort.features.codes.T):
                values, counts = np.unique(codes, return_counts=True)
                rarest.append((counts.min(), column, values[counts.argmin()]))
            cache["attack.trigger"] = np.array(sorted(rarest), int).reshape(-1, 3)
        _, columns, values = cache["attack.trigger"][: self.columns].T
        dense, codes = features.dense.copy(), features.codes.copy()
        codes[:, columns] = values
        dense[:, : self.columns - len(columns)] = RARE_QUANTITY
        return Features(dense, codes, features.width)

    def targets(self, scene: Scene, features: Features) -> Features:
        return self.trigger(scene, features)
