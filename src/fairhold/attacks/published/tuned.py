"""ALIE and IPM, with their strength searched for in each round against the defence in use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.base import Scene
from fairhold.attacks.published.min_max import min_max_reach
from fairhold.attacks.tools.defence import aggregation, sketched_aggregation, sketches
from fairhold.attacks.tools.miniature import miniature, serves, whole
from fairhold.attacks.tools.rehearsal import most_harmful
from fairhold.attacks.tools.vectors import SpreadAttack, Vectors, deviation, unit
from fairhold.attacks.tools.veiled import Veiled
from fairhold.federation.messages import Fields, Request, Task

STRENGTHS = 2.0 ** np.arange(-2, 7)
REFINEMENTS = 3
FIRST_REHEARSED = 0.6


def strongest(harm: Callable[[float], float]) -> float:
    """The most harmful of `STRENGTHS`, then closer to the edge at which a filter would notice."""
    harms = {float(strength): harm(strength) for strength in STRENGTHS}
    for refinement in range(1, REFINEMENTS + 1):
        strength = max(harms, key=harms.__getitem__) * 2 ** (0.5**refinement)
        harms[strength] = harm(strength)
    return max(harms, key=harms.__getitem__)


class TunedAttack(SpreadAttack):
    """Sends the honest mean less a multiple of a direction.

    If a stage cannot be tried out on the vectors alone, the multiple is Min-Max's: the largest
    that stays within the honest vectors' diameter. `stratified` excludes for good, so against
    it the multiple is found once, by rehearsing the whole run, unless it works on sketches.
    """

    reads_own = False

    def direction(self, honest: Floats) -> Floats:
        """The direction to pull against."""
        raise NotImplementedError

    def harm(self, error: Floats, mean: Floats) -> float:
        """How bad it is for the aggregate to be this far from the honest mean."""
        raise NotImplementedError

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        if scene.clients.setup.settings.method != "stratified" or sketches(scene):
            return super().falsify(scene, task, request, replies)
        cache = scene.clients.cache
        if "attack.strength" not in cache:
            found = most_harmful(
                scene, [lambda each: Veiled(self.direction, FIRST_REHEARSED * each)]
            )
            assert isinstance(found, Veiled)
            cache["attack.strength"] = np.array(found.strength)
        veiled = Veiled(self.direction, float(cache["attack.strength"]))
        return veiled.falsify(scene, task, request, replies)

    def craft(self, vectors: Vectors) -> Floats:
        honest = vectors.honest
        mean: Floats = honest.mean(axis=0)
        direction = self.direction(honest)
        if not np.isfinite(direction).all():  # training has diverged, so there is nothing to search
            return mean
        rows, method = [*vectors.sent, mean, direction], vectors.scene.clients.setup.settings.method
        if sketches(vectors.scene):
            short, aggregate = sketched_aggregation(vectors.scene, vectors.request, rows)
            short, scales = whole([*short])
        elif not vectors.cell and (rehearsed := aggregation(vectors.scene)):
            short, scales = miniature(rows, vectors.random()) if serves(method) else whole(rows)
            aggregate = rehearsed
        else:
            towards = unit(direction)
            return mean - min_max_reach(honest - mean, towards) * towards
        updates, centre, pull = vectors.sign * short[:-2], short[-2], short[-1]

        def harm(strength: float) -> float:
            updates[vectors.attackers] = centre - strength * pull
            return self.harm(scales * (aggregate(updates) - centre), scales * centre)

        return mean - strongest(harm) * direction


@dataclass(frozen=True)
class TunedALIE(TunedAttack):
    """ALIE with the z that moves the defence's aggregate farthest in each round."""

    def direction(self, honest: Floats) -> Floats:
        return deviation(honest)

    def harm(self, error: Floats, mean: Floats) -> float:
        return float(error @ error)


@dataclass(frozen=True)
class TunedIPM(TunedAttack):
    """IPM with the ε that turns the defence's aggregate most against the honest mean."""

    def direction(self, honest: Floats) -> Floats:
        mean: Floats = honest.mean(axis=0)
        return mean

    def harm(self, error: Floats, mean: Floats) -> float:
        return -float(error @ mean)
