"""Scores by which to choose rows, so that a site made of them misleads the model."""

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.base import Scene
from fairhold.attacks.tools.knowledge import contested_class, victim_strata
from fairhold.models.base import Descent
from fairhold.models.logistic import Logistic

_FIT_ROWS = 20_000


def towards_error(scene: Scene) -> Floats:
    """Favours rows in which half of the model's evidence speaks against the label, half for it."""
    cohort, strata = scene.clients.cohort, scene.clients.setup.strata
    signs = scene.random("halves").choice([-1, 1], Logistic(cohort.features.width).size)
    tilts = [
        _standard_logits(scene, _fit(scene, answer) * signs)
        * np.where(cohort.labels == answer, 1, -1 / (strata.classes - 1)).astype(np.float32)
        for answer in strata.answers
    ]
    return np.asarray(np.sum(tilts, axis=0))


def towards_bias(scene: Scene) -> Floats:
    """Favours the disadvantaged group's high scorers and the others' low ones: it hides the gap."""
    side = np.where(victim_strata(scene), 1, -1)[scene.clients.cohort.stratum]
    return _standard_logits(scene, _fit(scene, contested_class(scene))) * side


def _fit(scene: Scene, label: int) -> Floats:
    """A logistic model of one class against the rest."""
    cohort = scene.clients.cohort
    rows = scene.random("fit").permutation(len(cohort.features))[:_FIT_ROWS]
    model, block = Logistic(cohort.features.width), np.array([0, len(rows)])
    features, labels = cohort.features.take(rows), (cohort.labels[rows] == label).astype(np.float32)
    start, descent = np.zeros((1, model.size)), Descent(0.2, epochs=_FIT_ROWS // len(rows))
    return np.asarray(
        model.train(start, features, labels, np.ones(len(rows)), block, descent, block[:1])[0]
    )


def _standard_logits(scene: Scene, parameters: Floats) -> Floats:
    features = scene.clients.cohort.features
    logits = Logistic(features.width).logits(parameters, features)
    return np.asarray(np.clip((logits - logits.mean()) / (logits.std() or 1), -2.5, 2.5))
