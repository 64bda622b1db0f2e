"""The fairness target as linear constraints on the strata's rates."""

from dataclasses import astuple, dataclass

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.federation.messages import Setup
from fairhold.methods.stratified.private import CLEAR, Noise
from fairhold.methods.stratified.reports import Reports

MOST = 24
"""Only so many constraints of a kind, those nearest to being broken, shape a step."""
MULTIPLIER_CAP = 3.0
FULL_GROUP = 100
"""A group with fewer rows than this may bend the model only in proportion."""
MARGIN = 1.0
"""The deviations of one round's noise by which a private run aims under its target."""
FAINTEST = 0.25
"""The least share of a gradient's squared length that is taken to be more than noise."""
BLURRED = 0.05
"""The noise on a gap that halves how far it may bend the model."""
UNCONFIRMED_PULL = 0.05
"""The whitened length that groups held by f clients or fewer may add to a gradient, together."""


@dataclass(frozen=True)
class Constraints:
    """Differences between two groups' rates, each to be kept under the target."""

    gaps: Floats
    gradients: Floats
    caps: Floats
    """The most loss that a unit of each gap is worth."""
    signal: Floats | float = 1.0
    """The share of each gradient's length that is not privacy's noise."""


@dataclass(frozen=True)
class Contrasts:
    """Ordered pairs of groups."""

    weights: Floats
    """Pairs × strata: weights on the strata's rates that give the pair's difference."""
    smaller: Floats
    """The rows of each pair's smaller group."""
    confirmed: Bools
    """Whether more than f clients hold each of the two groups, so that both surely exist."""
    slack: Floats
    """How far past the target each difference may be."""

    def __add__(self, other: "Contrasts") -> "Contrasts":
        return Contrasts(*map(np.concatenate, zip(astuple(self), astuple(other), strict=True)))


def contrasts(
    shares: Floats, cells: Floats, rates: Floats, setup: Setup, tolerate: int
) -> Contrasts:
    """The pairs whose rates are furthest apart. Unconfirmed pairs cannot crowd out the others."""
    comparisons = setup.comparisons
    members = np.concatenate(comparisons)
    comparison = np.repeat(np.arange(len(comparisons)), [len(each) for each in comparisons])
    held = members @ shares > 0
    members, comparison = members[held], comparison[held]
    within = members * shares / (members @ shares)[:, None]
    rows = cells @ members.T
    holders = rows > CLEAR * Noise.of(setup).rows * np.sqrt(members.sum(axis=1))
    size, rate, exists = rows.sum(axis=0), within @ rates, holders.sum(axis=0) > tolerate

    higher, lower = np.nonzero(
        np.equal.outer(comparison, comparison) ^ np.eye(len(size), dtype=bool)
    )
    order = np.argsort(rate[lower] - rate[higher], kind="stable")
    confirmed = (exists[higher] & exists[lower])[order]
    chosen = np.concatenate([order[confirmed][:MOST], order[~confirmed][:MOST]])
    higher, lower = higher[chosen], lower[chosen]
    return Contrasts(
        within[higher] - within[lower],
        np.minimum(size[higher], size[lower]),
        exists[higher] & exists[lower],
        np.zeros(len(chosen)),
    )


def pooled_constraints(
    pairs: Contrasts, reports: Reports, weights: Floats, target: float
) -> Constraints:
    """The constraints on the weighted clients' rows, taken together."""
    gaps = pairs.weights @ reports.rates.pool(weights)[:, 0] - pairs.slack
    gradients = pairs.weights @ reports.rate_gradients.pool(weights)
    caps = MULTIPLIER_CAP * np.minimum(pairs.smaller / FULL_GROUP, 1)
    # Under privacy, aim lower by the noise on a gap, and do not chase a gap that is mostly noise.
    doubt = np.sqrt(pairs.weights**2 @ reports.rates.pooled_added(weights))
    gaps += np.minimum(MARGIN * doubt, target / 3)
    caps /= 1 + (doubt / BLURRED) ** 2
    claimants = max(int(np.sum(~pairs.confirmed & (gaps > target))), 1)
    lengths = np.linalg.norm(gradients, axis=1)
    allowed = ratio(UNCONFIRMED_PULL / claimants, lengths)
    caps = np.where(pairs.confirmed, caps, np.minimum(caps, allowed))
    noise = pairs.weights**2 @ reports.rate_gradients.pooled_added(weights)
    signal = np.sqrt(np.maximum(1 - ratio(noise, lengths**2), FAINTEST))
    return Constraints(gaps, gradients, caps, signal)
