"""Limit: one rule for everything that a client can move. It protects accuracy, not the verdict.

A client's *pull* is how far its report moves a pooled figure from the median client's. It counts in
full up to an allowance: its sampling noise, plus a multiple of the (f + 1)-th largest excess over
noise. At least one of any f + 1 clients is honest, so liars cannot raise their own allowance.

On the loss's gradient and on a gap, a pull is clipped to its allowance, so that an unusual honest
site can pull until the model fits it. On the rates' gradients, the changes between rounds and the
label rates, `pool` squares the share kept, so that a harder pull moves less.
"""

from dataclasses import replace

import numpy as np

from fairhold.aggregators.median import median as coordinate_median
from fairhold.arrays import Bools, Floats, Ints, ratio
from fairhold.methods.stratified.solver import Metric
from fairhold.metrics.bound import Rates
from fairhold.metrics.sets import Sets
from fairhold.objectives.strata import BINARY, Strata, by_label

BLOCK = 2**16
DEVIATIONS = 2.0
MULTIPLE = 2.0
WIDE_MULTIPLE = 4.0
"""For a gap, where to limit an honest client is to miss the target."""


def corroborated(values: Floats, sets: Sets) -> Floats:
    """The (f + 1)-th largest along the first axis."""
    return np.asarray(np.sort(values, axis=0)[-min(sets.tolerate + 1, len(values))])


def kept(
    pulls: Floats, noise: Floats, sets: Sets, multiple: float = MULTIPLE, least: Floats | float = 0
) -> Floats:
    """The share of each pull that lies within its allowance, which is at least `least`."""
    allowed = np.maximum(noise + multiple * corroborated(np.maximum(pulls - noise, 0), sets), least)
    return np.where(
        sets.trusted | (not sets.tolerate), 1, ratio(np.minimum(allowed, pulls), pulls, 1)
    )


def median(values: Floats, held: Bools) -> Floats:
    """The median along the first axis, among the clients that hold a value. With none, 0."""
    ordered, count = np.sort(np.where(held, values, np.inf), axis=0), held.sum(axis=0)
    low, high = np.take_along_axis(ordered, np.stack([(count - 1) // 2, count // 2]), axis=0)
    return np.where(count, low / 2 + high / 2, 0)


def vector_weights(
    values: Floats, rows: Floats, parts: int, solve: Metric, sets: Sets, strata: Strata
) -> Floats:
    """The rule for the cells' vectors, summed within so many parts of the strata, in a metric.

    Noise grows as the root of a client's rows, at the rate that the median client shows. Where
    liars could be most of a stratum's holders, its centre is the median of its label instead, and
    the holders may together depart from that by half: one of them may be a minority's only site.
    Of many classes, liars could be most of one's holders too. Its centre is then 0.
    """

    def lengths(vectors: Floats) -> Floats:
        return np.asarray(np.sqrt((vectors * solve(vectors)).sum(axis=(1, 2)).clip(0)))

    def pulls_of(clients: Ints) -> Floats:
        apart = (values[clients] - centre).reshape(len(clients), parts, -1, values.shape[2])
        return lengths((scaled[clients].reshape(len(clients), parts, 1, -1) @ apart)[:, :, 0])

    if not sets.tolerate:
        return np.ones(len(rows))
    centre, held = np.zeros(values.shape[1:]), rows > 0
    shared = held.sum(axis=0) > 2 * sets.tolerate
    for stratum in np.flatnonzero(shared):
        centre[stratum] = coordinate_median(values[held[:, stratum], stratum])
    scale = ratio(1, np.sqrt(rows.reshape(len(rows), parts, -1).sum(axis=(0, 2))))
    scaled, least = rows * np.repeat(scale, rows.shape[1] // parts), np.zeros(len(rows))
    if (alone := (held & ~shared).any(axis=1)).any():
        for own in np.equal.outer(range(strata.classes), strata.labels):
            holders = held[:, own].any(axis=1)
            if holders.sum() > 2 * sets.tolerate * (strata.classes > BINARY):
                sums = np.einsum("is,isd->id", rows[:, own], values[:, own])[holders]
                centre[own & ~shared] = coordinate_median(sums / (rows @ own)[holders, None])
        least = scaled * ~shared @ lengths(centre[:, None]) / (2 * min(alone.sum(), sets.tolerate))
    # A block of clients at a time stays in the processor's cache.
    blocks = np.array_split(np.arange(len(rows)), min(1 + values.size // BLOCK, len(rows)))
    pulls, root = np.concatenate(list(map(pulls_of, blocks))), np.sqrt(rows.sum(axis=1))
    noise = DEVIATIONS * root * median(ratio(pulls, root), root > 0)
    return kept(pulls, noise, sets, least=noise + least)


def size_weights(rows: Floats, sets: Sets, multiple: float = MULTIPLE) -> Floats:
    """The weights that leave no client larger than a multiple of the median one."""
    sizes = rows.sum(axis=1)
    share = ratio(multiple * median(sizes, sizes > 0), sizes, 1)
    return np.where(sets.trusted | (not sets.tolerate), 1, np.minimum(share, 1))


def label_weights(table: Floats, sets: Sets) -> Floats:
    """The rule for the label rates, from clients × combinations of groups × labels."""
    sizes, classes = table.sum(axis=2, keepdims=True), table.shape[2]
    centre = median(ratio(table, sizes), np.broadcast_to(sizes > 0, table.shape))
    scale = ratio(1, np.sqrt(sets.least(sizes)))
    pulls = np.linalg.norm((table - centre * sizes) * scale, axis=(1, 2))
    variance = (sizes * scale**2).sum(axis=(1, 2)) * (1 - 1 / classes)
    return kept(pulls, DEVIATIONS * np.sqrt(variance), sets)


def limit_rates(rates: Rates, floor: float) -> tuple[Rates, Floats]:
    """The rule for a gap: each client's rates drawn towards the median, and the share kept.

    Any f clients may move the gap by `floor` together. A silent client is taken as the median.
    """
    claims, rows, sets = rates.claims, rates.rows, rates.claims.sets
    heard = (rates.fewest == rates.most).all(axis=1)
    own, held = ratio(rates.most, rows), (rows > 0) & heard[:, None]
    centre, rest = median(own, held), sets.least(rows)
    # Where liars may be most of a group's holders, or hold all but a few of its rows, the median is
    # no safer than anyone's word.
    checked = (held.sum(axis=0) > 2 * sets.tolerate) & (rates.sure @ rates.mix > 0)
    share = ratio(rows, rows + rest) * checked
    mix = rates.mix[rates.compared & (rates.mix @ checked > 0)]
    pulls = share * (own - centre) @ mix.T
    people = claims.people @ rates.terms.T
    variance = centre * (1 - centre) * (ratio(1, people) + ratio(1, sets.least(people)))
    variance += 2 * ratio(claims.noise, rows) ** 2
    noise = np.sqrt(np.sort(share**2 * variance @ mix.T**2, axis=1)[:, -2:].sum(axis=1))
    allowed = DEVIATIONS * noise + floor / max(sets.tolerate, 1)
    spread = np.ptp(pulls, axis=1) if len(mix) else np.zeros(len(rows))
    weights = heard * kept(spread, DEVIATIONS * noise, sets, WIDE_MULTIPLE, allowed)
    own_share = np.where(checked @ rates.terms > 0, weights[:, None], heard[:, None])
    drawn = own_share * claims.most + (1 - own_share) * (centre @ rates.terms) * claims.rows
    return Rates(replace(claims, fewest=drawn, most=drawn), rates.members), weights


def reversal_weights(
    scores: Floats, rows: Floats, noise: float, sets: Sets, strata: Strata
) -> Floats:
    """1, falling to 0 for a client whose negative rows clearly outscore its positive ones.

    `scores` holds each entry's mean σ(z). For a calibrated model their variance is the difference
    between the labels' means times s(1 - s), where s is the overall mean (Tjur 2009). Of several
    classes, each in turn is the positive one.
    """
    rows, noise = strata.per_entry(rows), noise * (strata.classes - 1) ** 0.5
    sums, rows = strata.against_rest(np.stack([scores * rows, rows])).reshape(2, len(rows), -1)
    scores = ratio(sums, rows)
    negatives, positives = np.moveaxis(by_label(rows, BINARY), 2, 0)
    precision = ratio(negatives * positives, negatives + positives)
    total = precision.sum(axis=1)
    apart = (precision * np.diff(by_label(scores, BINARY))[..., 0]).sum(axis=1)
    usual = float(median(ratio(apart, total), total > 0))
    mean = ratio((scores * rows).sum(axis=1), rows.sum(axis=1)).clip(0, 1)
    added = (precision**2 * by_label(ratio(noise, rows) ** 2, BINARY).sum(axis=2)).sum(axis=1)
    z = ratio(apart, np.sqrt(max(usual, 0) * mean * (1 - mean) * total + added)) * (usual > 0)
    # Never more than f: the rest are measured from the (f + 1)-th worst.
    z += max(float(corroborated(-z, sets)), 0)
    return np.where(sets.trusted, 1, np.clip(3 + z / DEVIATIONS, 0, 1))
