"""Limits on how far doubtful counts can move the groups' label rates.

Counts cannot be checked, and a false mix of real-looking rows shifts the gap as surely as a false
gradient. So counts that stand out are believed only as far as a small budget goes, and any others
only as far as the federation's unevenness can explain.
"""

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.methods.stratified.allowances import DEVIATIONS, share_budget
from fairhold.methods.stratified.doubts import CHAOTIC, group_doubts, unevenness_of_smaller
from fairhold.methods.stratified.ranks import but_largest, corroborated
from fairhold.objectives.strata import Strata

BUDGET = 0.08
"""How far doubtful clients together may move the difference of two groups' label rates."""
LOPSIDED = 1.2
"""The concentration in one stratum that stands out when all other clients have the same mix."""
GIANT = 12.0
"""The size that stands out, as a multiple of the (f + 1)-th largest."""
EVEN = 0.4
"""Up to this unevenness, any f clients are believed for only twice a plausible shift."""


def believe_counts(rows: Floats, unlike: Bools, strata: Strata, tolerate: int) -> Floats:
    """The weight of each client's counts.

    `unlike` marks the clients whose rows differ from those of a federation that is otherwise alike.
    """
    believed = _one_by_one(rows, unlike, strata, tolerate)
    cells = believed[:, None] * rows
    # Where mixes are uneven, liars could turn this limit against honest clients.
    leeway = max(1, unevenness_of_smaller(cells, tolerate) / EVEN) ** 2
    together = [
        doubt.weights(2 * leeway * max(doubt.plausible, BUDGET))
        for doubt in group_doubts(cells, strata, tolerate)
    ]
    return np.asarray(believed * np.min(together, axis=0, initial=1))


def oversize(rows: Floats, tolerate: int) -> Floats:
    """Each client's size, as a multiple of the size that stands out."""
    sizes = rows.sum(axis=1)
    giant = GIANT * max(1, unevenness_of_smaller(rows, tolerate) / CHAOTIC) ** 6
    return ratio(sizes, giant * corroborated(sizes, sizes > 0, tolerate))


def _one_by_one(rows: Floats, unlike: Bools, strata: Strata, tolerate: int) -> Floats:
    """Past its allowance, the more a client that stands out claims, the less it counts."""
    sizes = rows.sum(axis=1)
    suspect = unlike | (oversize(rows, tolerate) > 1)
    lopsided = _lopsided(rows, sizes > 0, tolerate)
    if lopsided.sum() == 1:  # honest federations often have one
        doubts = group_doubts(rows, strata, tolerate)
        lopsided &= any(each.highest - each.pooled > each.plausible for each in doubts)
    doubtful = suspect | lopsided
    believed = np.ones(len(rows))
    if doubtful.any():
        plain, own = rows[~doubtful].sum(axis=0), sizes[doubtful]
        shifts = _shifts(rows[doubtful], plain, strata, suspect[doubtful])
        squared = np.maximum(share_budget(shifts, 0.0, BUDGET), 1) ** 2
        # The weight that divides the client's share of the rows by its squared overshoot.
        believed[doubtful] = 1 / (squared + (squared - 1) * ratio(own, plain.sum()))
    return believed


def _lopsided(rows: Floats, usable: Bools, tolerate: int) -> Bools:
    """The clients whose rows crowd into one stratum, beyond what the others' unevenness explains.

    Rows are measured against each stratum's usual count, so a large stratum is no excuse.
    """
    usual = np.sort(rows[usable], axis=0)[: usable.sum() - tolerate].mean(axis=0)
    relative = (rows + 0.5) / (usual + 0.5)
    elsewhere = np.sort(relative, axis=1)[:, :-1].sum(axis=1) / relative.sum(axis=1)
    concentration = -np.log(elsewhere)
    spread_out = np.argsort(np.where(usable, concentration, np.inf))[: usable.sum() - tolerate]
    variance = np.log(relative[spread_out]).var(axis=0, ddof=len(spread_out) > 1).mean()
    # No more than f can be lying, so f crowded liars cannot make an honest client look so too.
    crowded = ~but_largest(concentration * usable, tolerate)
    return np.asarray(crowded & (concentration > LOPSIDED + 0.9 * variance))


def _shifts(rows: Floats, plain: Floats, strata: Strata, either_way: Bools) -> Floats:
    """How far each client would move the plain clients' label rates: clients × attributes.

    Rows of the commoner label can move a rate only a little, and an honest client often holds most
    of a stratum. So they count only against the clients marked `either_way`.
    """
    rarer = strata.labels == int(plain[1::2].sum() <= plain[0::2].sum())
    shifts = []
    for attribute in strata.attributes:
        held, total = rows @ attribute.members.T, attribute.members @ plain
        rate = (attribute.members @ (plain * rarer) + 1) / (total + 2)
        shift = ratio(rows * rarer @ attribute.members.T - rate * held, total + held) * (total > 0)
        noise = ratio(rate * (1 - rate) * held, total * (total + held))
        beyond = np.maximum(np.abs(shift) - DEVIATIONS * np.sqrt(noise), 0)
        beyond *= np.where(shift > 0, 1, -1 * either_way[:, None])
        # A shift that all groups share moves the gap less than one between them.
        shifts.append(np.maximum(np.ptp(beyond, axis=1), np.abs(beyond).max(axis=1) / 2))
    return np.stack(shifts, axis=1)
