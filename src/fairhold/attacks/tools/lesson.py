"""Local training by the attackers, on rows and labels of their own choosing."""

from dataclasses import dataclass, replace

import numpy as np

from fairhold.arrays import Floats, Ints, ratio
from fairhold.attacks.base import Scene
from fairhold.attacks.tools.knowledge import honest_counts
from fairhold.attacks.tools.rows import attackers_rows
from fairhold.models.base import Descent, Model
from fairhold.objectives.base import Objective
from fairhold.schema.features import Features

MOST_ROWS = 2048
"""More rows than this slow an attack down without making it stronger."""
HEAVIEST_ROW = 20.0
LEARNING_RATE = 0.1
EPOCHS_FROM_SCRATCH = 20


@dataclass(frozen=True)
class Lesson:
    """What attackers want a model to learn: weighted rows, pooled between them."""

    model: Model
    objective: Objective
    features: Features
    strata: Ints
    """The stratum that each row came from."""
    labels: Floats
    weights: Floats

    @classmethod
    def of(cls, scene: Scene, rows: Ints) -> "Lesson":
        """These rows of the cohort, as they are."""
        cohort, setup = scene.clients.cohort, scene.clients.setup
        features, weights = cohort.features.take(rows), np.ones(len(rows), np.float32)
        strata, labels = cohort.stratum[rows], cohort.labels[rows]
        return cls(setup.model, setup.objective, features, strata, labels, weights)

    @classmethod
    def own(cls, scene: Scene) -> "Lesson":
        """A sample of the attackers' rows, weighted to the honest clients' mix of strata.

        Unweighted, a lopsided site would teach a model that is poor on everyone else's rows.
        """
        lesson = cls.of(scene, sample_own(scene))
        mix = honest_counts(scene)
        held = np.bincount(lesson.strata, minlength=len(mix))
        weights = np.minimum(ratio(mix * len(lesson), held * mix.sum()), HEAVIEST_ROW)
        return lesson.weighted(weights[lesson.strata])

    def __len__(self) -> int:
        return len(self.labels)

    def weighted(self, weights: Floats) -> "Lesson":
        """The same rows with other weights, scaled to a mean of 1."""
        scale = len(self) / (weights.sum() or 1.0)
        return replace(self, weights=(weights * scale).astype(np.float32))

    def joined(self, other: "Lesson") -> "Lesson":
        """The rows of both."""
        ours, theirs = self.features, other.features
        features = Features(
            np.vstack([ours.dense, theirs.dense]), np.vstack([ours.codes, theirs.codes]), ours.width
        )
        strata = np.append(self.strata, other.strata)
        labels, weights = (
            np.append(self.labels, other.labels),
            np.append(self.weights, other.weights),
        )
        return Lesson(self.model, self.objective, features, strata, labels, weights)

    def logits(self, parameters: Floats) -> Floats:
        """The rows' logits."""
        return self.model.logits(parameters, self.features)

    def ascent(self, parameters: Floats, coefficients: Floats) -> Floats:
        """The gradient of Σ coefficient · z."""
        whole = np.array([0, len(self)])
        sums = self.model.gradients(parameters, self.features, coefficients[None], whole)
        return np.asarray(sums[0, 0])

    def downhill(self, parameters: Floats) -> Floats:
        """Minus the gradient of the weighted mean loss."""
        errors = -self.objective.residuals(self.logits(parameters), self.labels)
        return self.ascent(parameters, self.weights * errors / max(len(self), 1))

    def update(self, parameters: Floats, epochs: int, random: np.random.Generator) -> Floats:
        """The change that training from these parameters makes."""
        whole, seeds = np.array([0, len(self)]), random.integers(2**62, size=1)
        descent = Descent(LEARNING_RATE, epochs)
        change: Floats = self.model.train(
            parameters[None], self.features, self.labels, self.weights, whole, descent, seeds
        )[0]
        return change

    def learnt(self, random: np.random.Generator) -> Floats:
        """The parameters of a model that has learnt only this."""
        start = self.model.initial(random)
        return start + self.update(start, EPOCHS_FROM_SCRATCH, random)


def sample_own(scene: Scene) -> Ints:
    """The attackers' rows that they train on, in a random order that is the same every round."""
    cache = scene.clients.cache
    if "attack.sample" not in cache:
        own = np.flatnonzero(attackers_rows(scene))
        cache["attack.sample"] = scene.random("sample").permutation(own)[:MOST_ROWS]
    return cache["attack.sample"]
