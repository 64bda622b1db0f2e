"""One round's reports, as statistics whose sampling noise is known."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.federation.messages import Replies
from fairhold.methods.stratified.private import CLEAR, Noise
from fairhold.methods.stratified.ranks import corroborated, typical
from fairhold.methods.stratified.whitening import Whitening

NETWORK_DIMENSIONS = 3.0
"""A network's gradient noise lies in few directions, however many parameters it has."""
UNSEEN = 0.02
"""The noise of one more row, in each direction. A small cell may lack the rows that make it all."""


@dataclass(frozen=True)
class Statistic:
    """A mean over each cell's rows."""

    name: str
    values: Floats
    """Clients × strata × length."""
    rows: Floats
    """The rows behind each value: 0 where there is none."""
    noise: Floats
    """Each value's expected squared distance from its population's, were its rows drawn anew."""
    dimensions: float
    """The number of directions that the noise is spread over."""
    added: Floats
    """The part of that noise which privacy added."""

    def limit(self, deviations: float) -> float:
        """The multiple of its expected squared length that noise rarely passes."""
        spread = 2 / (9 * self.dimensions)  # Wilson and Hilferty's (1931) χ² quantile
        return float((1 - spread + deviations * np.sqrt(spread)) ** 3)

    def pooled_added(self, weights: Floats) -> Floats:
        """The variance that privacy puts into each stratum of `pool`."""
        shares = ratio(weights * self.rows, (weights * self.rows).sum(axis=0))
        return np.asarray((shares**2 * self.added).sum(axis=0))

    def pool(self, weights: Floats) -> Floats:
        """Each stratum's mean over the cells, with a weight on each cell's rows."""
        shares = ratio(weights * self.rows, (weights * self.rows).sum(axis=0))
        return np.asarray(np.einsum("ik,ikd->kd", shares, self.values))


@dataclass(frozen=True)
class Reports:
    """The three statistics of a round."""

    gradients: Statistic
    rate_gradients: Statistic
    rates: Statistic
    unit: float
    """What a network's gradients were divided by, to give them a whitened one's scale."""

    @property
    def statistics(self) -> tuple[Statistic, Statistic, Statistic]:
        """All three, in a fixed order."""
        return self.gradients, self.rate_gradients, self.rates


def read_reports(
    replies: Replies,
    rows: Floats,
    usable: Bools,
    whitening: Whitening | None,
    noise: Noise,
    tolerate: int,
) -> Reports:
    """Put the usable clients' replies on a common scale."""
    clients = len(rows)
    rows = rows * usable[:, None]
    variances = replies.spread("variances", clients)
    gradients = replies.spread("gradients", clients)
    # A cell under its site's minimum sends zeros.
    shared = rows * ((variances[:, 0] > 0) | gradients.any(axis=2))
    vectors = np.stack([gradients, replies.spread("rate_gradients", clients)])
    confirmed = (shared > CLEAR * noise.rows).sum(axis=0) > 2 * tolerate
    if whitening:
        dimensions, unit, gain = whitening.dimensions, 1.0, whitening.gain(noise.units)
        vectors, variances = whitening(vectors), variances * dimensions
    else:
        dimensions, gain = NETWORK_DIMENSIONS, 0.0
        shown = corroborated(variances[:, 0], shared > 0, tolerate)
        largest = (shown[confirmed] if confirmed.any() else shown).max()
        unit = float(np.sqrt(largest / (0.25 * dimensions))) or 1.0
        vectors, variances = vectors / unit, variances / unit**2

    def statistic(name: str, index: int, largest: float, deviation: float) -> Statistic:
        # A client may claim some more noise than others show, as a few odd rows can cause.
        shown = corroborated(variances[:, index], shared > 0, tolerate)
        allowed = np.clip(
            variances[:, index], shown, 2 * shown + ratio(largest * dimensions, shared)
        )
        allowed += ratio(UNSEEN * dimensions, shared)
        added = gain * ratio(deviation, shared) ** 2
        # Where liars may be most of a stratum's holders, no mean is longer than a typical row.
        most = np.where(confirmed, np.inf, dimensions)
        squares = (vectors[index] ** 2).sum(axis=2)
        scale = np.sqrt(np.minimum(ratio(most + 2 * added, squares, 1), 1))
        total = ratio(np.minimum(allowed, most), shared) + added
        return Statistic(name, vectors[index] * scale[..., None], shared, total, dimensions, added)

    rates = ratio(replies.spread("positives", clients), rows)
    added = ratio(np.hypot(noise.positives, noise.rows * rates), rows) ** 2
    total = _rate_noise(rates, rows, tolerate) + added
    return Reports(
        statistic("loss gradient", 0, 4.0, noise.gradients),
        statistic("gradient of the positive rate", 1, 1.0, noise.rate_gradients),
        Statistic("positive rate", rates[..., None], rows, total, 1.0, added),
        unit,
    )


def _rate_noise(rates: Floats, rows: Floats, tolerate: int) -> Floats:
    """Binomial noise, at a rate drawn towards a half so that a count of 0 still has some."""
    smoothed = (rates * rows + 1) / (rows + 2)
    variances = smoothed * (1 - smoothed)
    shown = typical(variances, (rows > 0) & (rows >= typical(rows, rows > 0)))
    return ratio(np.clip(variances, shown, 2 * shown + ratio(2, rows)), rows)
