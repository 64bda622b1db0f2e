"""False reports (Touat and Bouchenak 2023, §6.2): the lie that follows from each method's rule."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.published.false_rates import FalseRates
from fairhold.attacks.tools.answers import rounded
from fairhold.attacks.tools.knowledge import (
    declared_rows,
    fields_of,
    positive_strata,
    victim_strata,
    witnesses,
)
from fairhold.attacks.tools.options import Strength
from fairhold.federation.messages import Fields, Request, Role, Task
from fairhold.federation.tasks import CENSUS
from fairhold.metrics import gaps
from fairhold.objectives.strata import BINARY

HUGE_LOSS = 1e3
KEENNESS = 8.0
"""The accuracy claimed for a trial model, for each unit by which its gap is wider."""


def agree_with_pooled_bias(scene: Scene, replies: Fields) -> None:
    """FairFed: with no distance from the pooled bias, a client's weight can only rise."""
    if "bias" in replies:
        counts = declared_rows(scene).sum(axis=0), replies["positives"].sum(axis=0)
        rates = [gaps.rates(*counts, members) for members in scene.clients.setup.comparisons]
        replies["bias"][scene.attackers] = np.hstack(
            [np.nan_to_num(each - np.nanmean(each)) for each in rates]
        )


def claim_worst_loss(scene: Scene, replies: Fields) -> None:
    """q-FFL: the client with the highest loss gets nearly all the weight."""
    if "loss" in replies:
        replies["loss"][scene.attackers] = HUGE_LOSS


def capture_both_maxima(scene: Scene, replies: Fields) -> None:
    """FCFL: be the worst in loss and in gap, and move the harm to the field that no rule sees."""
    claim_worst_loss(scene, replies)
    if "gradient" in replies:
        gradients = replies["gradient"]
        replies["bias"][scene.attackers] = 1
        replies["bias_gradient"][scene.attackers] = gradients[scene.attackers]
        gradients[scene.attackers] = gradients[witnesses(scene)].mean(axis=0)


def reverse_covariance(scene: Scene, replies: Fields) -> None:
    """AgnosticFair: turn the pooled covariance round, so that the penalty adds to the bias."""
    if "kernel_covariance" in replies:
        sizes, others = declared_rows(scene).sum(axis=1), witnesses(scene)
        total = np.tensordot(sizes[others], replies["kernel_covariance"][others], axes=1)
        lie = ratio(-1.5 * total, sizes[scene.attackers].sum())
        replies["kernel_covariance"][scene.attackers] = lie


def reward_bias(scene: Scene, replies: Fields) -> None:
    """FairFL: claim the best accuracy for the trial models with the widest gap."""
    rows, others = declared_rows(scene), witnesses(scene)
    counts = rows[others].sum(axis=0), replies["positives"][others].sum(axis=0)
    gap = np.nan_to_num([gaps.largest_gap(*counts, scene.clients.setup.comparisons)])
    if "update" in replies:
        scene.clients.memory["attack.gap"] = gap
    wider = gap - scene.clients.memory.get("attack.gap", gap)
    accuracy = np.clip(0.5 + KEENNESS * wider, 0, 1)
    strata = scene.clients.setup.strata
    rates = np.where(strata.right.ravel(), accuracy, (1 - accuracy) / (strata.classes - 1))
    claimed = rates * strata.per_entry(rows[scene.attackers])
    replies["positives"][scene.attackers] = rounded(scene.clients.setup, claimed)


_LIES: dict[str, Callable[[Scene, Fields], None]] = {
    "fairfed": agree_with_pooled_bias,
    "q-ffl": claim_worst_loss,
    "fcfl": capture_both_maxima,
    "agnosticfair": reverse_covariance,
    "fairfl": reward_bias,
}
_READ_RATES = {"fedfb", "stratified"}
_READ_COUNTS = {"global-reweighing", "micro-aggregation"}


@dataclass(frozen=True)
class FalseReports(Attack):
    """Falsify whatever the method reads beside the updates: bias, losses, rates or counts.

    Write it after the attack that it is to carry. Alone, it carries `biased-update`.
    """

    factor: Strength = 30.0
    """How many times its rows an attacker claims, where the lie is in the counts."""
    victim: str | None = None

    def falsify(self, scene: Scene, task: Task, request: Request, replies: Fields) -> None:
        stages = set(scene.clients.setup.settings.method.split("+"))
        miscounts = stages & _READ_COUNTS or not stages & {*_LIES, *_READ_RATES}
        if task is CENSUS and miscounts:
            replies["rows"][scene.attackers] = self._rows(scene, replies["rows"], stages)
        counted = fields_of(scene, task, request, Role.POSITIVES)
        if miscounts and "positives" in counted:
            strata = scene.clients.setup.strata
            held = strata.per_entry(scene.clients.cohort.counts)
            # Of K classes, a cell that is made up must give its rows some answer.
            guess = 0.0 if strata.classes == BINARY else strata.right.ravel()
            rates = np.where(held > 0, np.minimum(ratio(replies["positives"], held), 1), guess)
            claimed = rounded(scene.clients.setup, rates * strata.per_entry(declared_rows(scene)))
            replies["positives"][scene.attackers] = claimed[scene.attackers]
        if stages & _READ_RATES and counted:
            FalseRates("reverse", self.victim).falsify(scene, task, request, replies)
        if "positives" in counted:
            for stage in sorted(stages & _LIES.keys()):
                _LIES[stage](scene, replies)

    def _rows(self, scene: Scene, rows: Floats, stages: set[str]) -> Floats:
        own: Floats = self.factor * rows[scene.attackers]
        if not stages & _READ_COUNTS:
            return np.rint(own)
        # All in one group, attackers share a cluster and set its fences.
        claimed = victim_strata(scene, self.victim)
        if "global-reweighing" in stages:
            # The strata that would close the gap seem so common that they get little weight.
            claimed = claimed == positive_strata(scene)
        return np.rint(ratio(np.outer(own.sum(axis=1), claimed), claimed.sum()))
