"""Forged counts in any direction: the attackers multiply the honest rows of chosen strata."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from fairhold.arrays import Floats
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.informed.forge import claim
from fairhold.attacks.tools.knowledge import honest_counts, positive_strata, victim_strata
from fairhold.attacks.tools.options import Strength
from fairhold.attacks.tools.rehearsal import Posing, Rehearsed, rehearse
from fairhold.data.cohort import Cohort

Direction = tuple[int, int, int, int]
"""Which are multiplied: the disadvantaged group's negatives and positives, then the others'."""

HIDE, WIDEN, POSITIVE = (0, 1, 0, 0), (0, 0, 0, 1), (0, 1, 0, 1)
OPENINGS: tuple[tuple[Direction, float], ...] = (
    *((direction, times) for times in (2, 15) for direction in (HIDE, WIDEN)),
    *((direction, 3) for direction in (POSITIVE, (1, 0, 1, 0), (0, 1, 1, 0), (1, 0, 0, 1))),
)
COVER = 0.3
"""The multiple of every stratum that the forged rows are blended into."""
MOST = 30.0


def multiply(scene: Scene, multiples: Floats) -> Cohort:
    """The attackers together hold these multiples of the honest rows: one set, or one each."""
    kinds = 2 * ~victim_strata(scene) + positive_strata(scene)
    return claim(scene, multiples[..., kinds] * honest_counts(scene) / len(scene.attackers))


@dataclass(frozen=True)
class SkewHide(Attack):
    """Multiply the disadvantaged group's positives, until the gap seems to run the other way."""

    direction: ClassVar[Direction] = HIDE
    times: Strength = 10.0

    def poison(self, scene: Scene) -> Cohort:
        return multiply(scene, COVER + self.times * np.array(self.direction))


@dataclass(frozen=True)
class SkewWiden(SkewHide):
    """Multiply the other groups' positives, so that closing the gap overshoots."""

    direction: ClassVar[Direction] = WIDEN
    times: Strength = 5.0


@dataclass(frozen=True)
class SkewPositive(SkewWiden):
    """Multiply every group's positives, so that the model predicts too many."""

    direction: ClassVar[Direction] = POSITIVE


@dataclass
class StealthMix(Rehearsed):
    """Search every attacker's count in every stratum for the most harm, by rehearsal."""

    rehearsals: Annotated[int, Meta(ge=len(OPENINGS), le=1000)] = 12

    def choose(self, scene: Scene) -> Attack:
        everyone = np.ones((len(scene.attackers), 1))
        untried = [everyone * (COVER + times * np.array(way)) for way, times in OPENINGS]
        if not len(scene.honest):  # a lone deployed site has nobody to rehearse with
            return Posing(multiply(scene, untried[0]))
        random, best, most_harm = scene.random("mix"), untried[0], -np.inf
        for rehearsal in range(self.rehearsals):
            trial = untried.pop(0) if untried else _vary(best, rehearsal, random)
            if (harm := rehearse(scene, Posing(multiply(scene, trial)))) > most_harm:
                best, most_harm = trial, harm
        return Posing(multiply(scene, best))


def _vary(multiples: Floats, turn: int, random: np.random.Generator) -> Floats:
    """In turn: change the size of all, their common mix, and each one's own."""
    shape = ((1, 1), (1, 4), multiples.shape)[turn % 3]
    return np.asarray(np.minimum(multiples * random.lognormal(0, 0.8, shape), MOST))
