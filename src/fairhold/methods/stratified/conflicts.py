"""Cross-examination: which pairs of clients differ, within a stratum, by more than is natural."""

import numpy as np

from fairhold.arrays import Bools, Floats
from fairhold.methods.stratified.ranks import corroborated, typical
from fairhold.methods.stratified.reports import Statistic
from fairhold.metrics.bound import possible_members

DEVIATIONS = 6.0
"""High, because a run makes thousands of comparisons and a conflict is never forgotten."""
HETEROGENEITY = 4.0
"""The squared distance allowed beyond noise, as a multiple of τ²."""


def find_conflicts(statistic: Statistic, usable: Bools, tolerate: int) -> tuple[Bools, Bools]:
    """The pairs whose distance in some stratum is beyond both noise and the federation's own τ.

    Also the *ordinary* clients, which are within noise of most others.
    """
    excess = _excess(statistic)
    among = excess[np.ix_(usable, usable)]
    # Each honest client is within the honest spread of n - f others, and f + 1 includes one.
    nearest = max(len(among) - tolerate - 1, 0)
    radii = np.partition(among, nearest, axis=1)[:, nearest]
    tau_squared = corroborated(radii, np.ones(len(radii), bool), tolerate)
    ordinary = usable & ((excess[:, usable] == 0).mean(axis=1) > 0.5)
    return excess > HETEROGENEITY * tau_squared, ordinary


def find_core(conflicts: Bools, usable: Bools, tolerate: int) -> Bools:
    """The clients in some conflict-free set of n - f or, failing that, the least in conflict."""
    core = usable.copy()
    among = conflicts[np.ix_(usable, usable)].astype(float)
    if among.any():
        members = possible_members(among, tolerate)
        if not members.any():
            rivals = among.sum(axis=1)
            members = rivals <= np.sort(rivals)[-tolerate - 1]
        core[usable] = members
    return core


def _excess(statistic: Statistic) -> Floats:
    """Each pair's largest squared distance beyond noise, in units of one row's variance."""
    clients = len(statistic.rows)
    held = statistic.rows > 0
    variances = typical(statistic.noise * statistic.rows, held)
    limit = statistic.limit(DEVIATIONS)
    excess = np.zeros((clients, clients))
    for stratum in np.flatnonzero((held.sum(axis=0) > 1) & (variances > 0)):
        values = statistic.values[:, stratum]
        own = np.einsum("id,id->i", values, values) - limit * statistic.noise[:, stratum]
        own[~held[:, stratum]] = -np.inf
        beyond = np.add.outer(own, own) - 2 * (values @ values.T)
        np.maximum(excess, beyond / variances[stratum], out=excess)
    np.fill_diagonal(excess, 0)
    return excess
