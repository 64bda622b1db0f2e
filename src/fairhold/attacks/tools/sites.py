"""Making up sites from copies of honest rows. All their reports agree, as they are computed."""

from collections.abc import Mapping

import numpy as np

from fairhold.arrays import Floats, Ints, ratio
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.knowledge import (
    honest_counts,
    positive_strata,
    victim_strata,
    witnesses,
)
from fairhold.attacks.tools.rehearsal import Posing
from fairhold.data.cohort import Cohort

SiteRows = tuple[Ints, Ints]
"""Rows of the cohort, and the stratum that each is claimed to be in."""


def with_sites(scene: Scene, sites: Mapping[int, SiteRows]) -> Cohort:
    """The cohort in which these clients hold these rows, in place of their own."""
    cohort = scene.clients.cohort
    kept = np.flatnonzero(~np.isin(cohort.client, list(sites)))
    rows = np.concatenate([kept, *(rows for rows, _ in sites.values())])
    strata = np.concatenate([cohort.stratum[kept], *(strata for _, strata in sites.values())])
    owners = [np.full(len(rows), client) for client, (rows, _) in sites.items()]
    client = np.concatenate([cohort.client[kept], *owners])
    return cohort.with_rows(rows, client, strata)


def own_rows(scene: Scene, client: int) -> Ints:
    """The rows that a client holds."""
    return np.arange(*scene.clients.cohort.client_offsets[client : client + 2])


def honest_rows(scene: Scene) -> list[Ints]:
    """Each stratum's honest rows."""
    cohort, clients = scene.clients.cohort, witnesses(scene)
    bounds = cohort.cell_offsets
    strata = cohort.counts.shape[1]
    return [
        np.concatenate([np.arange(bounds[cell], bounds[cell + 1]) for cell in clients * strata + k])
        for k in range(strata)
    ]


def draw(scene: Scene, client: int, counts: Floats, tilt: Floats | None = None) -> SiteRows:
    """So many honest rows of each stratum, each chosen in proportion to exp(tilt[row]).

    The sample is systematic, so its statistics are as near to their aim as rows can be.
    """
    random = scene.random("draw", client)
    chosen = [np.empty(0, int)]
    for pool, count in zip(honest_rows(scene), np.rint(counts).astype(int), strict=True):
        if len(pool) and count:
            chances = np.ones(len(pool)) if tilt is None else np.exp(tilt[pool] - tilt[pool].max())
            marks = (np.arange(count) + random.random()) / count * chances.sum()
            chosen.append(pool[np.minimum(chances.cumsum().searchsorted(marks), len(pool) - 1)])
    rows = np.concatenate(chosen)
    return rows, scene.clients.cohort.stratum[rows]


def mix_of(scene: Scene, *, victim: bool, positive: bool) -> Floats:
    """The shares of the strata in or out of the victim group, and of the contested class."""
    chosen = (victim_strata(scene) == victim) & (positive_strata(scene) == positive)
    rows = honest_counts(scene) * chosen
    return ratio(rows, rows.sum())


def typical_mix(scene: Scene) -> Floats:
    """Each stratum's share of the honest rows."""
    rows = honest_counts(scene)
    return ratio(rows, rows.sum())


def typical_sites(scene: Scene, tilt: Floats | None = None) -> Attack:
    """Each attacker poses with the honest mix, at twice the size of the largest honest client."""
    size = 2 * scene.clients.cohort.counts[witnesses(scene)].sum(axis=1).max()
    counts = size * typical_mix(scene)
    sites = {client: draw(scene, client, counts, tilt) for client in scene.attackers.tolist()}
    return Posing(with_sites(scene, sites))


def median_size(scene: Scene) -> float:
    """The rows of a median honest client."""
    return float(np.median(scene.clients.cohort.counts[witnesses(scene)].sum(axis=1)))
