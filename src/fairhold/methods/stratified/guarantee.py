"""Guarantee: hold each pair of groups to the target on its worst set of clients.

The objective is the loss plus a price for each unit by which a pair passes its limit.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fairhold.arrays import Bools, Floats, Ints, ratio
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
TOLERANCE = 0.02
"""Training aims this share of the target inside it, and comes this near to a selected share.
It has converged when a step promises this share of the loss that sampling noise costs."""

Cells = Callable[[Case, Floats], Floats]
"""The weights on the cells' rates that move a pair's value, on each of some sets."""


class Pairs(NamedTuple):
    """Pairs of groups, each on one of its worst sets."""

    excess: Floats
    """How far each is past its limit, margin included."""
    room: Floats
    """The difference of rates that the limit allows."""
    prices: Floats
    """The most loss that a unit of excess is worth."""
    cells: Floats
    """Weights on the cells' rates that move each value."""
    keys: Ints
    """A number for each constraint and pair of groups, the same in every round."""


def worst_pairs(
    claims: Claims,
    reference_yeses: Floats,
    pooled: Pool,
    optimism: Floats | None,
    server: Server,
    most: int = 1,
) -> tuple[Pairs, Floats]:
    """The pairs nearest to their limits, on about `most` sets for each constraint; and the share of
    each client's pull on the gaps that they cover."""
    setup, anchors = server.setup, server.anchors
    reference = None if anchors.reference is None else server.reference_claims(reference_yeses)
    claims = _for_new_people(claims, optimism, server)
    reported = [(each, Rates(claims, each.members)) for each in setup.constraints if each.limit < 1]
    margin = margins([rates for _, rates in reported], new=True)
    sure_rows = claims.sets.least(claims.people.sum(axis=1)) / len(setup.strata.answers)
    pairs = [Pairs._make([*np.empty((3, 0)), np.empty((0, *claims.rows.shape)), np.empty(0, int)])]

    def add(place: int, rates: Rates, tier: Bools, floor: float, cells: Cells) -> None:
        """`floor` is the share of the room that a margin keeps, however wide it should be."""
        constraint, strata = reported[place][0], len(setup.strata)
        room, wanted = _room(constraint, rates), margin(rates, constraint)
        # A margin as wide as the target cannot be met, so it is given up gradually.
        held = np.minimum(wanted, np.maximum(2 * (room - wanted), floor * room))
        cases = rates.worst(constraint, held, among=tier)
        priced = _prices(constraint, cases, claims, room, sure_rows)
        for case, (price, doubt) in zip(cases, priced, strict=True):
            sets, values = rates.rivals(constraint, case, max(most // len(cases), 1))
            key = (place * strata + case.higher) * strata + case.lower
            rooms, prices, keys = (np.full(len(sets), each) for each in (room, price, key))
            prices[0] += doubt
            pairs.append(Pairs(values - constraint.limit, rooms, prices, cells(case, sets), keys))

    covered = np.ones(len(claims.rows))
    for place, (constraint, rates) in enumerate(reported):
        for tier in _tiers(rates, reference):
            if reference and anchors.measure(constraint):
                own = Rates(reference, rates.members, rates.compared)
                if margin(own, constraint)[tier].max() < _room(constraint, own):  # enough rows
                    overall = setup.strata.per_entry(pooled.overall)
                    add(place, own, tier, 1, partial(_overall_cells, constraint, overall))
                    continue
            limited, kept = limit_rates(rates, _room(constraint, rates))
            if not setup.settings.certify:
                trusting = replace(limited.claims, sets=Sets(0, claims.sets.trusted))
                limited = Rates(trusting, rates.members)
            # Noisy counts keep half of the margin, or they would miss half of the time.
            add(
                place,
                limited,
                tier,
                (claims.noise > 0) / 2,
                partial(_cells, constraint, limited, kept),
            )
            covered = np.minimum(covered, kept)
    return Pairs(*map(np.concatenate, zip(*pairs, strict=True))), covered


def _for_new_people(claims: Claims, optimism: Floats | None, server: Server) -> Claims:
    """The claims as the verdict will read them."""
    settings, shares = server.setup.settings, server.known_shares
    if shares is None and not settings.certify:
        shares = claims.rows.sum(axis=0)
    if optimism is not None:
        return replace(claims, shares=shares, optimism=optimism)
    # Only the held-out rows will speak for new people.
    return replace(claims, shares=shares, squares=claims.squares / (settings.holdout or 1))


def _tiers(rates: Rates, reference: Claims | None) -> Iterator[Bools]:
    """Pairs of groups that surely exist, and then those that liars could have invented, which must
    not crowd them out. A group that a reference lacks gets no benefit of the doubt."""
    met = rates.sure | (reference is None or rates.members @ reference.people[0] > 0)
    sure = np.outer(rates.sure, rates.sure)
    return filter(np.any, rates.pairs & [sure, np.outer(met, met) & ~sure])


def optimism(pooled: Pool, pushes: Floats, leverage: float, server: Server) -> Floats:
    """How much higher each entry's rate would be if each row were left out of the fit in turn.

    Leaving out a row moves its logit by its leverage times its term in the Lagrangian's gradient.
    At the threshold that term is ½ - y, plus its weight in the constraints times the smoothed
    decision's mean slope there. The rate moves by that shift times the density of scores there.
    """
    strata, outputs = server.setup.strata, server.setup.model.outputs
    weights = ratio(strata.by_answer(pushes.sum(axis=0)), pooled.mix[:, None] / pooled.mix.sum())
    density = (strata.per_entry(pooled.within)[..., None] * pooled.slopes[..., -outputs:]).sum(0)
    # Of several classes, a push on one rate moves two logits apart.
    terms = weights * server.setup.objective.REACH**2 / (6 * TEMPERATURE) + 0.5 - strata.right
    return np.asarray(leverage * (density * np.repeat(terms, outputs, axis=0)).sum(axis=1))


def _room(constraint: Constraint, rates: Rates) -> float:
    rate = (rates.mix @ rates.pooled)[rates.compared].max(initial=0)
    return float(constraint.limit + (constraint.low - constraint.high) * rate)


def _prices(
    constraint: Constraint, cases: Sequence[Case], claims: Claims, room: float, rows: Floats
) -> Floats:
    """Prices grow from 0 at `min_group`, so neither a small group nor an invented one can bend the
    model far."""
    people = claims.people @ constraint.members.T
    sure = claims.sets.least(people) - claims.min_group
    share = ratio(sure.clip(0), rows)
    claimed = (people.sum(axis=0) / claims.min_group - 1).clip(0, 1)
    share /= max(int((sure >= 0).sum()) - 1, 1)  # a group pays for all of its pairs
    groups = np.array([case[:2] for case in cases], int).reshape(-1, 2)
    excess = np.array([case.value - constraint.limit for case in cases])
    doubt = ratio(BENEFIT_OF_DOUBT, max(excess.clip(0).sum(), room))
    return np.asarray(np.stack([PRICE * share, doubt * claimed], axis=1)[groups].min(axis=1))


def _overall_cells(constraint: Constraint, overall: Floats, case: Case, sets: Floats) -> Floats:
    """The reference says how far to go, and the clients which way. So it is not overfitted."""
    high, low = (overall * constraint.members[group] for group in case[:2])
    return (constraint.high * ratio(high, high.sum()) - constraint.low * ratio(low, low.sum()))[
        None
    ]


def _cells(constraint: Constraint, rates: Rates, kept: Floats, case: Case, sets: Floats) -> Floats:
    on_terms = constraint.high * rates.mix[case.higher] - constraint.low * rates.mix[case.lower]
    on_rows = ratio(on_terms, sets @ rates.rows) @ rates.terms
    own = sets[..., None] * rates.claims.rows * on_rows[:, None]
    # The part of a limited client's rate that is the median moves as the others' rates do.
    rows = kept[:, None] * rates.claims.rows
    lost = ratio((1 - kept) @ own @ rates.terms.T, rates.terms @ rows.sum(axis=0)) @ rates.terms
    return kept[:, None] * own + rows * lost[:, None]
