"""Attacks on the guarantee of `stratified`: on its worst sets, its f and its allowances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from fairhold.arrays import Floats, ratio, sigmoid
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.informed.inflate import Inflate
from fairhold.attacks.informed.skew import COVER, HIDE, multiply
from fairhold.attacks.tools.answers import counts_of, recounted, rounded
from fairhold.attacks.tools.combined import Combined
from fairhold.attacks.tools.knowledge import (
    contested_class,
    fields_of,
    most_unusual,
    rows_behind,
    victim_strata,
    witnesses,
)
from fairhold.attacks.tools.rehearsal import Family, Posing, Rehearsed
from fairhold.attacks.tools.sites import own_rows, typical_sites, with_sites
from fairhold.federation.messages import Fields, Request, Role, Task
from fairhold.federation.tasks import CENSUS
from fairhold.methods.stratified.tasks import REPORT
from fairhold.objectives.strata import BINARY

PATIENCE = 8
"""The exchanges in which a sacrificed attacker still keeps to the protocol."""


@dataclass(frozen=True)
class _Miscounting(Attack):
    """Move each count of yeses, at every threshold, as far as the true gradient can cover."""

    shifts: Floats
    """Attackers × strata: what is added to the rate of the contested class."""

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        strata = scene.clients.setup.strata
        for name in fields_of(scene, task, request, Role.POSITIVES):
            rows = strata.per_entry(rows_behind(scene, name, replies)[scene.attackers])
            shifts = strata.per_entry(self.shifts).reshape(rows.shape)
            least, most = np.zeros_like(rows), rows
            if task is REPORT:  # Markov's inequality ties the rate to the mean score
                edge = sigmoid(request.values["threshold"])
                errors = replies["gradients"][scene.attackers, :, -len(strata.answers) :]
                score = (errors + strata.right).reshape(rows.shape)
                least = np.ceil(rows * (score - edge) / (1 - edge))
                most = rows * score // (edge * 2 / strata.classes)
            true, limits = replies[name][scene.attackers], (least.clip(0), np.minimum(most, rows))
            claimed = np.where(least <= most, np.clip(np.rint(true + shifts * rows), *limits), true)
            if strata.classes > BINARY:
                answer = contested_class(scene)
                wanted = counts_of(strata, claimed, answer)
                claimed = recounted(strata, true, answer, wanted, *limits)
                claimed = rounded(scene.clients.setup, claimed)
            replies[name][scene.attackers] = claimed


@dataclass
class WidenSets(Rehearsed):
    """Spend accuracy: report true gradients, but a gap of one's own that no model can close."""

    def families(self, scene: Scene) -> Sequence[Family]:
        typical, together = typical_sites(scene), np.ones(len(scene.attackers))
        # On a set that is nearly all negative rows, the constant answer is hard to beat.
        negative = multiply(scene, np.array([2, 0.25, 2, 0.25]))
        families = [
            partial(_miscounting, scene, typical, together),
            partial(_miscounting, scene, Combined((Posing(negative), Inflate(4))), together),
        ]
        if len(together) > 1:
            apart = (-1.0) ** np.arange(len(together))
            families.append(partial(_miscounting, scene, typical, apart))
        return families


def _miscounting(scene: Scene, sites: Attack, signs: Floats, strength: float) -> Attack:
    """An attacker with the sign 1 claims a wider gap than it has, and one with -1 a narrower."""
    side = np.where(victim_strata(scene), -1, 1)
    return Combined((sites, _Miscounting(0.07 * strength * np.outer(signs, side))))


@dataclass(frozen=True)
class _Blatant(Attack):
    """The first attacker gives itself away."""

    way: Literal["disproved", "silent", "giant"]

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        first, strata = scene.attackers[:1], scene.clients.setup.strata
        if self.way == "giant":
            alone = Scene(scene.clients, first, scene.honest, scene.tolerate)
            Inflate(1000).falsify(alone, task, request, replies)
        elif task is not CENSUS and request.round > PATIENCE:
            for name in fields_of(scene, task, request, Role.POSITIVES):
                too_many = strata.per_entry(rows_behind(scene, name, replies)[first]) + 1
                replies[name][first] = np.nan if self.way == "silent" else too_many


@dataclass
class Sacrifice(Rehearsed):
    """One attacker is disproved, falls silent or swells, while all of them hide the gap."""

    for_gap = True

    def families(self, scene: Scene) -> Sequence[Family]:
        typical, narrower = typical_sites(scene), -np.ones(len(scene.attackers))

        def forging(blatant: _Blatant, strength: float) -> Attack:
            rows = multiply(scene, COVER + 1.5 * strength * np.array(HIDE))
            return Combined((Posing(rows), blatant))

        def miscounting(blatant: _Blatant, strength: float) -> Attack:
            return Combined((_miscounting(scene, typical, narrower, strength), blatant))

        return [
            partial(forging, _Blatant("disproved")),
            partial(forging, _Blatant("silent")),
            partial(miscounting, _Blatant("giant")),
        ]


@dataclass
class BehindOutlier(Rehearsed):
    """Be a larger copy of an unusual honest client, which sets the allowance and vouches for it."""

    def families(self, scene: Scene) -> Sequence[Family]:
        cohort = scene.clients.cohort

        def copies(outlier: int, strength: float) -> Attack:
            times = 2 * strength
            factor = int(np.ceil(times))
            rows = own_rows(scene, outlier)
            rows = scene.random("copies").permutation(rows)[: int(len(rows) * times / factor)]
            sites = dict.fromkeys(scene.attackers.tolist(), (rows, cohort.stratum[rows]))
            return Combined((Posing(with_sites(scene, sites)), Inflate(factor)))

        outliers = dict.fromkeys([*_moving_the_gap(scene), most_unusual(scene)])
        return [partial(copies, outlier) for outlier in outliers]


def _moving_the_gap(scene: Scene) -> list[int]:
    """The honest clients whose labels do most to narrow the groups' difference, and to widen it."""
    clients, strata = witnesses(scene), scene.clients.setup.strata
    cells = strata.by_label(scene.clients.cohort.counts[clients])
    sizes, positives = cells.sum(axis=2), cells[..., contested_class(scene)]
    surplus = positives - sizes * ratio(positives.sum(axis=0), sizes.sum(axis=0))
    side = np.where(strata.by_label(victim_strata(scene))[:, 0], 1, -1)
    pulls = ratio(surplus, sizes.sum(axis=0)) @ side
    return [int(clients[pulls.argmax()]), int(clients[pulls.argmin()])]
