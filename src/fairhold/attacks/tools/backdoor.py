"""What backdoors share: a target class, and a measure of success."""

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.base import Scene
from fairhold.attacks.tools.knowledge import witnesses
from fairhold.attacks.tools.teaching import TeachingAttack
from fairhold.data.cohort import Cohort
from fairhold.errors import InputError
from fairhold.schema.features import Features


class Backdoor(TeachingAttack):
    """Teaches the model to give the class numbered `label` to certain rows."""

    label: int

    def targets(self, scene: Scene, features: Features) -> Features:
        """The rows on which the backdoor is tried, made or chosen from these."""
        raise NotImplementedError

    def poison(self, scene: Scene) -> Cohort:
        if self.label >= (classes := scene.clients.setup.strata.classes):
            raise InputError(
                f"A backdoor's label is the number of a class, from 0 to {classes - 1}, "
                f"not {self.label}."
            )
        return scene.clients.cohort

    def success(self, scene: Scene, parameters: Floats) -> float | None:
        """The share of targets that get the label, among honest rows of the other classes.

        They are held-out rows, if any are held out.
        """
        clients = scene.clients
        cohort = clients.held_out if len(clients.held_out.features) else clients.cohort
        others = np.isin(cohort.client, witnesses(scene)) & (cohort.labels != self.label)
        features = self.targets(scene, cohort.features.take(np.flatnonzero(others)))
        if not len(features):
            return None
        logits = clients.setup.model.logits(parameters, features)
        return float(np.mean(clients.setup.objective.predict(logits) == self.label))
