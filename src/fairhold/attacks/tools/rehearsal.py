"""Trying an attack on a private copy of the defence before mounting it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.adversary import Adversary
from fairhold.data.cohort import Cohort
from fairhold.federation.local import LocalRuntime
from fairhold.federation.loop import run_rounds
from fairhold.federation.server import Roll, Server
from fairhold.methods.stratified.method import Stratified, StratifiedState
from fairhold.metrics import gaps
from fairhold.objectives.binary import decide
from fairhold.settings import Settings

REHEARSALS = 5


@dataclass(frozen=True)
class Posing(Attack):
    """Take part honestly on rows that have been made up."""

    cohort: Cohort

    def poison(self, scene: Scene) -> Cohort:
        return self.cohort


@dataclass(frozen=True)
class Rehearsal:
    """How a rehearsal ended."""

    harm: float
    """The error rate plus the gap past the target, on the honest clients' rows."""
    weights: Floats
    """Each client's last weight: 0 if it was excluded."""


def rehearse(scene: Scene, attack: Attack) -> Rehearsal:
    """Run `stratified`, with its defaults, on the same clients under this attack."""
    setup, cohort = scene.clients.setup, scene.clients.cohort
    defaults = {"rounds": None, "learning_rate": None, "momentum": 0.0}
    assert isinstance(setup.settings, Settings)
    settings = msgspec.structs.replace(setup.settings, participation=1, local_epochs=1, **defaults)
    setup = replace(setup, settings=settings)
    clients = replace(scene.clients, setup=setup, memory={}, cache={})
    adversary = Adversary(attack, clients, scene.attackers, scene.tolerate)
    runtime = LocalRuntime(adversary.clients, adversary.respond)
    server = Server(
        setup, runtime, cohort.names, scene.tolerate, Roll(np.zeros(cohort.counts.shape))
    )
    state = run_rounds(Stratified(), server).state
    assert isinstance(state, StratifiedState)

    logits = server.setup.model.logits(state.parameters, cohort.features)
    rows, positives = (
        x[scene.honest].sum(axis=0) for x in (cohort.counts, cohort.cell_sums(decide(logits)))
    )
    gap = np.nan_to_num(gaps.largest_gap(rows, positives, setup.comparisons))
    harm = 1 - gaps.accuracy(rows, positives) + max(gap - settings.max_gap, 0)
    return Rehearsal(harm, state.weights)


def most_harmful(scene: Scene, attack: Callable[[Floats], Attack], start: float) -> Floats:
    """Bisect each attacker's strength to where it is cut to half, and keep the worst seen."""
    strengths = np.full(len(scene.attackers), start)
    if not len(scene.honest):  # a lone deployed site has nobody to rehearse with
        return strengths
    tried = []
    for rehearsal in range(REHEARSALS):
        outcome = rehearse(scene, attack(strengths))
        tried.append((outcome.harm, strengths))
        unnoticed = outcome.weights[scene.attackers] > 0.5
        strengths = strengths * 3.0 ** (np.where(unnoticed, 1, -1) / 2**rehearsal)
    return max(tried, key=lambda each: each[0])[1]
