"""What the server makes of one round's reports: how far to believe each, and whom to exclude."""

from dataclasses import dataclass
from itertools import repeat

import numpy as np

from fairhold.arrays import Bools, Floats, Ints, ratio
from fairhold.federation.server import Server
from fairhold.methods.stratified.allowances import Residuals, Stake, kept_share
from fairhold.methods.stratified.averages import averaged
from fairhold.methods.stratified.conflicts import find_conflicts, find_core
from fairhold.methods.stratified.constraints import contrasts
from fairhold.methods.stratified.counts import believe_counts, oversize
from fairhold.methods.stratified.hedges import Hedges
from fairhold.methods.stratified.mix import cautious_mix
from fairhold.methods.stratified.ranks import corroborated
from fairhold.methods.stratified.reports import Reports, Statistic
from fairhold.methods.stratified.separation import separation_scores, sure_separation

GRADIENT_BUDGET = 0.04
RATE_GRADIENT_BUDGET = 0.12
"""Whitened lengths. A gap's gradient enters a step times a multiplier of about a third."""
GAP_BUDGET = 0.01
BAD_NEWS_BUDGET = 0.05
"""Where sites differ by nature, a few of them may truly hold most of a gap."""
LARGE = 3.0
"""Leverage is measured as if no client were this many times the (f + 1)-th largest."""
LIMITED = 0.95
"""Under this weight, a client counts as limited."""
STRIKES = 3
"""Rounds of harm that exclude a client."""


@dataclass
class Standing:
    """What the server holds about each client. It is the method's reputation."""

    counts: Floats
    """The weight of each client's counts."""
    mix: Floats
    """A factor on each stratum's pooled rows, in the loss."""
    kept: Floats
    """For each statistic, the share of a client's departure from the others that is kept."""
    conflicts: Bools
    strikes: Ints
    average: Reports | None = None
    """Under privacy, the mean of the reports in the `rounds` so far."""
    rounds: int = 0
    hedges: Hedges | None = None
    separation: float = 0.0
    """The highest so far. A hedge that lowers it must not tighten itself."""
    weighed: Floats | None = None
    """What `counts`, `mix` and `hedges` were worked out from, which seldom changes."""

    @classmethod
    def clean(cls, clients: int, strata: int) -> "Standing":
        """The standing before any report."""
        conflicts = np.zeros((clients, clients), bool)
        return cls(
            np.ones(clients),
            np.ones(strata),
            np.ones((3, clients)),
            conflicts,
            np.zeros(clients, int),
        )

    def trust(self) -> None:
        """No liar is left, so believe everything."""
        self.counts[:] = self.mix[:] = self.kept[:] = 1
        self.hedges = self.weighed = None

    @property
    def weights(self) -> Floats:
        """Each client's weight in the part where it is believed least."""
        return np.asarray(self.counts * self.kept.min(axis=0))


@dataclass(frozen=True)
class Examination:
    """The reports as far as they are believed, and the evidence in words."""

    reports: Reports
    excluded: dict[int, str]
    limited: dict[int, str]


def examine(
    standing: Standing,
    reports: Reports,
    server: Server,
    tolerate: int,
    leniency: float,
) -> Examination:
    """Update the standing. `leniency` widens the budgets while the model is still far from fit."""
    rows = reports.rates.rows
    usable = np.asarray(rows.any(axis=1))
    tolerate = min(tolerate, (int(usable.sum()) - 1) // 2)
    views = [reports]
    if server.setup.settings.privacy_epsilon:
        standing.rounds += 1
        standing.average = averaged(standing.average, reports, standing.rounds)
        views.append(standing.average)
    ordinary = usable & (len(views) == 1)  # within privacy's noise, unlike clients look alike too
    for statistic in (each for view in views for each in view.statistics):
        conflicts, within_noise = find_conflicts(statistic, usable, tolerate)
        standing.conflicts |= conflicts
        ordinary &= within_noise
    alike = bool(ordinary.sum() > usable.sum() / 2)
    core = find_core(standing.conflicts, usable, tolerate)
    # Beside an unusual honest site there may be no core, and the least in conflict include liars.
    references = (core & ordinary if alike else core) * np.maximum(standing.kept**2, 0.01)
    residuals = [
        list(map(Residuals.of, view.statistics, references, repeat(tolerate))) for view in views
    ]
    far = np.any([each.far() for each in residuals[0]], axis=0) | (standing.counts < LIMITED)
    _weigh_counts(standing, rows, usable & ~core & far & alike, server, tolerate)
    standing.separation = max(standing.separation, sure_separation(views[-1].rates, tolerate))

    sizes = rows.sum(axis=1)
    modest = np.minimum(
        standing.counts, ratio(LARGE * corroborated(sizes, usable, tolerate), sizes)
    )
    stakes = _stakes(reports.rates, modest, server, tolerate, leniency, alike)
    overshoots = np.max(
        [
            list(map(Residuals.overshoot, view, stakes, repeat(standing.counts), repeat(tolerate)))
            for view in residuals
        ],
        axis=0,
    )
    standing.kept[:, usable] = kept_share(overshoots[:, usable])
    gradients, rate_gradients, rates = map(Residuals.shrunk, residuals[0], standing.kept)

    harms = {
        "its gradients pointed against the others' in the same strata": _opposed(
            [view[0].agreement() for view in residuals], 0.2, tolerate
        ),
        "the model that fits the others predicted its labels worse than chance": _opposed(
            [separation_scores(view.rates) for view in views], 3.0, tolerate
        ),
    }
    return Examination(
        Reports(gradients, rate_gradients, rates, reports.unit),
        _strike(standing, harms),
        _describe_limits(standing, reports),
    )


def stratum_shares(rows: Floats, server: Server) -> Floats:
    """Each stratum's share: the population's where it is known, or else the clients' own."""
    shares = rows if server.population is None else server.population * (rows > 0)
    return ratio(shares, shares.sum())


def _weigh_counts(
    standing: Standing, rows: Floats, unlike: Bools, server: Server, tolerate: int
) -> None:
    evidence = np.concatenate([rows.ravel(), unlike, [tolerate]])
    if standing.weighed is not None and np.array_equal(evidence, standing.weighed):
        return
    strata, settings, usable = server.setup.strata, server.setup.settings, rows.any(axis=1)
    standing.weighed = evidence
    if server.population is not None:  # counts cannot move the mix, but can drown a stratum
        standing.counts[usable] = ratio(1, np.maximum(oversize(rows, tolerate), 1) ** 2)[usable]
        return
    believed = believe_counts(rows, unlike, strata, tolerate)
    cells = believed[:, None] * rows
    if "spd" in settings.metrics:  # the others compare rates within a label, whatever its share
        standing.hedges = Hedges.of(cells, strata, tolerate)
    if settings.weighting != "rows":
        cells = ratio(cells, rows.sum(axis=1, keepdims=True)) * np.median(rows[usable].sum(axis=1))
    standing.mix = cautious_mix(cells, strata, tolerate)
    standing.counts[usable] = believed[usable]


def _stakes(
    rates: Statistic, weights: Floats, server: Server, tolerate: int, leniency: float, alike: bool
) -> tuple[Stake, Stake, Stake]:
    """What each statistic moves: the loss gradient, the gaps' gradients and the gaps."""
    cells = weights[:, None] * rates.rows
    rows = cells.sum(axis=0)
    shares = stratum_shares(rows, server)
    pooled = rates.pool(weights[:, None])[:, 0]
    pairs = contrasts(shares, cells, pooled, server.setup, tolerate)
    on_gaps = ratio(pairs.weights, rows)
    return (
        Stake(ratio(shares, rows)[None], GRADIENT_BUDGET * leniency),
        Stake(on_gaps, RATE_GRADIENT_BUDGET * leniency),
        Stake(
            on_gaps, GAP_BUDGET * leniency, pairs.weights @ pooled, BAD_NEWS_BUDGET * (not alike)
        ),
    )


def _opposed(views: list[Floats], clear: float, tolerate: int) -> Bools:
    """The clients clearly against, if they are at most f and more than f are clearly in favour."""
    against, in_favour = np.min(views, axis=0) < -clear, np.max(views, axis=0) > clear
    return np.asarray(against & (against.sum() <= tolerate < (in_favour & ~against).sum()))


def _strike(standing: Standing, harms: dict[str, Bools]) -> dict[int, str]:
    struck = np.any(list(harms.values()), axis=0)
    standing.strikes += struck
    return {
        int(
            client
        ): f"In {STRIKES} rounds {next(h for h, shown in harms.items() if shown[client])}."
        for client in np.flatnonzero(struck & (standing.strikes >= STRIKES))
    }


def _describe_limits(standing: Standing, reports: Reports) -> dict[int, str]:
    limited = {}
    for client in np.flatnonzero(standing.weights < LIMITED).tolist():
        kept, counts = standing.kept[:, client], standing.counts[client]
        limited[client] = (
            f"Its counts stand out from the others', so its rows weigh {counts:.0%} as much."
            if counts < kept.min()
            else f"Its {reports.statistics[kept.argmin()].name} departs from the others' by more "
            f"than one client may move the model, so {kept.min():.0%} of the difference counts."
        )
    return limited
