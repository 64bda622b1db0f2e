"""Limits on how far each client can pull the model, however different it is.

A client's *pull* is what its report adds to the step, over what the others' would in its place.
It is allowed sampling noise, the heterogeneity that the median client shows, and a share of a small
budget. A site that is merely different pulls hard only until the model fits it.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.methods.stratified.private import CLEAR
from fairhold.methods.stratified.ranks import corroborated, typical
from fairhold.methods.stratified.reports import Statistic

DEVIATIONS = 2.5
HETEROGENEITY = 3.0
"""The pull allowed for each row beyond noise, as a multiple of the median client's."""
FAR = 2.0
"""Rows with long tails can make noise this many times what the reports say."""
IN_CONCERT = 0.25
"""What each further client that pulls the same way adds to the allowance of them all."""


@dataclass(frozen=True)
class Stake:
    """The quantities that a statistic moves, such as the loss gradient or some gaps."""

    leverage: Floats
    """Quantities × strata: what one row adds."""
    budget: float
    """What all clients together may add beyond their allowances."""
    gaps: Floats | float = 0.0
    """Where the quantities are gaps, their values."""
    bad_news: float = 0.0
    """The further budget for widening a gap: a false alarm costs only accuracy."""


@dataclass(frozen=True)
class Residuals:
    """Each cell's value less the other clients' mean, or 0 where there is nobody to compare."""

    statistic: Statistic
    values: Floats
    noise: Floats

    @classmethod
    def of(cls, statistic: Statistic, reference: Floats, tolerate: int) -> "Residuals":
        """Compare with the clients of the reference, none outweighing the (f + 1)-th largest."""
        rows = statistic.rows
        cap = corroborated(rows, (rows > 0) & (reference[:, None] > 0), tolerate)
        weights = np.minimum(rows, cap) * reference[:, None]
        others = weights.sum(axis=0) - weights
        scale = ratio(others > 1e-3, others)
        weighted = weights[..., None] * statistic.values
        means = (weighted.sum(axis=0) - weighted) * scale[..., None]
        spread = weights**2 * statistic.noise
        noise = statistic.noise + np.maximum(spread.sum(axis=0) - spread, 0) * scale**2
        compared = (scale > 0) & (rows > 0)
        return cls(statistic, (statistic.values - means) * compared[..., None], noise * compared)

    def overshoot(self, stake: Stake, believed: Floats, tolerate: int) -> Floats:
        """Each client's pull as a multiple of its allowance, where that is largest."""
        rows = believed[:, None] * self.statistic.rows * (self.noise > 0)
        reach = stake.leverage * rows[:, None]
        signed = reach @ self.values
        pulls = np.linalg.norm(signed, axis=2)
        noise = (reach**2 @ self.noise[..., None])[..., 0]
        allowed = np.sqrt(self.statistic.limit(DEVIATIONS) * noise)
        size = np.abs(reach).sum(axis=2)
        natural = typical(ratio(np.maximum(pulls - allowed, 0), size), size > 0)
        allowed += HETEROGENEITY * natural * size
        if self.statistic.dimensions > 1 < tolerate:
            allowed *= _in_concert(ratio(signed, np.maximum(pulls, allowed)[..., None]), tolerate)
        widening = signed[..., 0] * stake.gaps > 0
        return np.maximum(
            share_budget(pulls * ~widening, allowed, stake.budget),
            share_budget(pulls * widening, allowed, stake.budget + stake.bad_news),
        )

    def far(self) -> Bools:
        """The clients that depart in some stratum by more than even a few odd rows could cause."""
        most = FAR * self.statistic.limit(2 * DEVIATIONS) * self.noise
        return np.asarray((np.einsum("ikd,ikd->ik", self.values, self.values) > most).any(axis=1))

    def shrunk(self, kept: Floats) -> Statistic:
        """The statistic with only this share of each client's departure from the others."""
        values = self.statistic.values - (1 - kept[:, None, None]) * self.values
        return replace(self.statistic, values=values)

    def agreement(self) -> Floats:
        """Each client's values along the others': about 1 if alike, and below 0 if opposed.

        Sampling noise is added to the scale, so that a few rows give nearly 0. Privacy's noise
        is spread over every direction, so only its part along the others' values is discounted.
        """
        others = self.statistic.values - self.values
        rows = self.statistic.rows * (self.noise > 0)
        along = np.einsum("ik,ikd,ikd->i", rows, self.statistic.values, others)
        squares, added = (others**2).sum(axis=2), self.statistic.added
        doubt = CLEAR * np.sqrt((rows**2 * squares * added).sum(axis=1) / self.statistic.dimensions)
        scale = (rows * (squares + self.noise - added)).sum(axis=1)
        return ratio(along - along.clip(-doubt, doubt), scale)


def _in_concert(used: Floats, tolerate: int) -> Floats:
    """The share of each allowance that is left, given the pulls in units of their allowances.

    Among many directions, honest clients seldom pull the same way. Liars must, to do much harm.
    """
    by_quantity = used.transpose(1, 0, 2)
    directions = ratio(by_quantity, np.linalg.norm(by_quantity, axis=2, keepdims=True))
    along = directions @ by_quantity.transpose(0, 2, 1)
    together = np.partition(along, -tolerate, axis=2)[..., -tolerate:].sum(axis=2).T
    return np.asarray(1 / np.maximum(together / (1 + IN_CONCERT * (tolerate - 1)), 1))


def kept_share(overshoots: Floats) -> Floats:
    """Clip each statistic's pull to its allowance. Past twice that, a harder pull moves a gap less.

    The loss gradient is only clipped. If liars push the model away from an unusual honest site, it
    must be able to pull the model back. Nor does a client's gap gradient count for more than its
    loss gradient, or the gap would be closed at the cost of that client's rows alone.
    """
    kept = 1 / np.maximum(overshoots, 1)
    kept[1:] /= np.maximum(overshoots[1:] / 2, 1)
    kept[1] = np.minimum(kept[1], kept[0])
    return kept


def share_budget(pulls: Floats, allowed: Floats | float, budget: float) -> Floats:
    """Each client's largest overshoot, once those that need the budget have a share of it."""
    needs = np.sort(np.maximum(pulls - allowed, 0), axis=0)
    # The level at which the needs below it are met in full, and the others share what is left.
    sharers = np.arange(len(needs), 0, -1)[:, None]
    level = ((budget - needs.cumsum(axis=0) + needs) / sharers).max(axis=0, initial=0)
    return np.asarray((pulls / (allowed + level)).max(axis=1, initial=0))
