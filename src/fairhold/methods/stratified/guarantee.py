"""Guarantee: hold each pair of groups to the target on its worst set of clients.

The objective is the loss plus a price for each unit by which a pair passes its limit.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.federation.server import Server
from fairhold.methods.stratified.limit import limit_rates
from fairhold.methods.stratified.pool import Pool
from fairhold.methods.stratified.tasks import TEMPERATURE
from fairhold.metrics.bound import Case, Claims, Rates
from fairhold.metrics.guarantee import margins
from fairhold.metrics.sets import Sets
from fairhold.objectives.fairness import Constraint

PRICE = 50.0
"""A unit of gap costs this many times the smaller group's share of the rows that surely exist."""
BENEFIT_OF_DOUBT = 0.03
"""The loss that is spent, in all, on groups beyond the rows that surely exist."""


class Pairs(NamedTuple):
    """Pairs of groups, each on one of its worst sets."""

    excess: Floats
    """How far each is past its limit, margin included."""
    room: Floats
    """The difference of rates that the limit allows."""
    prices: Floats
    """The most loss that a unit of excess is worth."""
    cells: Floats
    """Weights on the cells' rates that give each value. The reference rows are a last client."""


def worst_pairs(
    claims: Claims, reference_yeses: Floats, optimism: Floats | None, server: Server, most: int = 1
) -> tuple[Pairs, Floats]:
    """The pairs nearest to their limits, on about `most` sets for each constraint; and the share of
    each client's pull on the gaps that they cover."""
    setup, anchors, shares = server.setup, server.anchors, server.anchors.population
    if shares is None and not setup.settings.certify:
        shares = claims.rows.sum(axis=0)
    reference = None if anchors.reference is None else server.reference_claims(reference_yeses)
    if optimism is not None:
        claims = replace(claims, optimism=optimism[0])
        reference = reference and replace(reference, optimism=optimism[1])
    elif holdout := setup.settings.holdout:  # only the held-out rows will speak for new people
        claims = replace(claims, squares=claims.squares / holdout)
    claims, everyone = replace(claims, shares=shares), np.ones(len(claims.rows))
    reported = [(each, Rates(claims, each.members)) for each in setup.constraints if each.limit < 1]
    margin = margins([rates for _, rates in reported], new=True)
    none = Pairs._make([*np.empty((3, 0)), np.empty((0, len(everyone) + 1, len(setup.strata)))])

    def on(constraint: Constraint, rates: Rates, kept: Floats | None) -> list[Pairs]:
        room, wanted = _room(constraint, rates), margin(rates, constraint)
        if kept is None and wanted.max(where=rates.pairs, initial=0) >= room:
            return []  # too few reference rows
        # A margin as wide as the target cannot be met, so it is given up gradually. Noisy counts
        # keep half, or they would miss half of the time. Reference rows are there to certify.
        floor = room if kept is None else room / 2 * (claims.noise > 0)
        cases = rates.worst(constraint, np.minimum(wanted, np.maximum(2 * (room - wanted), floor)))
        found = []
        for case, (price, doubt) in zip(
            cases, _prices(constraint, cases, claims, room), strict=True
        ):
            sets, values = rates.rivals(constraint, case, max(most // len(cases), 1))
            cells = _cells(constraint, rates, case, sets, kept, len(everyone))
            prices = np.full(len(sets), price)
            prices[0] += doubt
            found.append(Pairs(values - constraint.limit, np.full(len(sets), room), prices, cells))
        return found

    pairs, covered = [none], everyone
    for constraint, rates in (each for each in reported if each[1].pairs.any()):
        if (
            reference
            and anchors.measure(constraint)
            and (own := on(constraint, Rates(reference, rates.members, rates.compared), None))
        ):
            # The reference rows and the raw counts each give a bound, so the narrower one serves.
            both = own, on(constraint, rates, everyone) or own
            pairs += min(both, key=lambda found: float(np.mean([p.excess[0] for p in found])))
            continue
        rates, kept = limit_rates(rates, _room(constraint, rates))
        if not setup.settings.certify:
            rates = Rates(replace(rates.claims, sets=Sets(0, claims.sets.trusted)), rates.members)
        pairs, covered = pairs + on(constraint, rates, kept), np.minimum(covered, kept)
    return Pairs(*map(np.concatenate, zip(*pairs, strict=True))), covered


def optimism(pooled: Pool, pushes: Floats, leverage: float, server: Server) -> Floats:
    """How much higher each stratum's rate would be if each row were left out of the fit in turn,
    at the clients and on the reference rows.

    Leaving out a row moves its logit by its leverage times its term in the Lagrangian's gradient.
    At the threshold that term is ½ - y, plus its weight in the constraints times the smoothed
    decision's mean slope there. The rate moves by that shift times the density of scores there.
    """
    reference, labels = server.anchors.reference, server.setup.strata.labels
    rows = np.stack([pooled.mix, pooled.mix if reference is None else reference.counts[0]])
    weights = ratio(np.stack([pushes[:-1].sum(axis=0), pushes[-1]]), rows / pooled.mix.sum())
    at_clients = (pooled.within * pooled.slopes[:-1, :, -1]).sum(axis=0)
    density = np.stack([at_clients, pooled.slopes[-1, :, -1]])
    return np.asarray(
        leverage * density * (weights / (6 * TEMPERATURE) + np.outer([1, 0], 0.5 - labels))
    )


def _room(constraint: Constraint, rates: Rates) -> float:
    rate = (rates.mix @ rates.pooled)[rates.compared].max(initial=0)
    return float(constraint.limit + (constraint.low - constraint.high) * rate)


def _prices(constraint: Constraint, cases: Sequence[Case], claims: Claims, room: float) -> Floats:
    """Prices grow from 0 at `min_group`, so neither a small group nor an invented one can bend the
    model far."""
    people = claims.people @ constraint.members.T
    sure = claims.sets.least(people) - claims.min_group
    share = ratio(sure.clip(0), claims.sets.least(claims.people.sum(axis=1)))
    claimed = (people.sum(axis=0) / claims.min_group - 1).clip(0, 1)
    share /= max(int((sure >= 0).sum()) - 1, 1)  # a group pays for all of its pairs
    groups = np.array([case[:2] for case in cases], int).reshape(-1, 2)
    excess = np.array([case.value - constraint.limit for case in cases])
    doubt = ratio(BENEFIT_OF_DOUBT, max(excess.clip(0).sum(), room))
    return np.asarray(np.stack([PRICE * share, doubt * claimed], axis=1)[groups].min(axis=1))


def _cells(
    constraint: Constraint,
    rates: Rates,
    case: Case,
    sets: Floats,
    kept: Floats | None,
    clients: int,
) -> Floats:
    on_terms = constraint.high * rates.mix[case.higher] - constraint.low * rates.mix[case.lower]
    on_rows = ratio(on_terms, sets @ rates.rows) @ rates.terms
    own = sets[..., None] * rates.claims.rows * on_rows[:, None]
    cells = np.zeros((len(sets), clients + 1, own.shape[-1]))
    if kept is None:
        cells[:, -1:] = own
        return cells
    # The part of a limited client's rate that is the median moves as the others' rates do.
    rows = kept[:, None] * rates.claims.rows
    lost = ratio((1 - kept) @ own @ rates.terms.T, rates.terms @ rows.sum(axis=0)) @ rates.terms
    cells[:, :-1] = kept[:, None] * own + rows * lost[:, None]
    return cells
