"""SignGuard (Xu, Huang, Song and Lan 2022), in its plain form."""

import numpy as np

from fairhold.aggregators.core.geometry import clip_factors, median_of
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import positive, rule, whole
from fairhold.aggregators.core.values import to_host
from fairhold.arrays import Bools, Floats, generator, ratio


@rule("signguard")
def signguard(
    updates: Matrix,
    *,
    shortest: float = 0.1,
    longest: float = 3.0,
    sample: float = 0.1,
    seed: int = 0,
) -> Blend:
    """The mean of the updates that pass two filters, each clipped to the median norm.

    An update's norm must be between `shortest` and `longest` times the median. And its shares of
    positive, zero and negative values, on a random `sample` of the coordinates, must fall in the
    largest mean-shift cluster. Needs n > 2f. If nobody passes, the result is 0.

    The authors' code samples one run of coordinates; we sample them from anywhere, and at least
    100, since the signs of fewer are mostly noise.
    """
    norms = updates.norms()
    typical, d = median_of(norms), updates.values.shape[1]
    size = min(d, max(100, int(positive("sample", sample, 1) * d)))
    columns = generator(whole("seed", seed, 0), "signguard").choice(d, size, replace=False)
    columns.sort()
    sampled = updates.sample(columns).values
    counts = np.c_[*(to_host(sign.sum(1)) for sign in (sampled < 0, sampled == 0, sampled > 0))]
    kept = _largest_cluster(ratio(counts, counts.max(axis=0)))
    kept &= norms >= positive("shortest", shortest) * typical
    kept &= norms <= positive("longest", longest) * typical
    return updates.combine(ratio(kept * clip_factors(norms, typical), kept.sum()))


def _largest_cluster(points: Floats) -> Bools:
    from sklearn.cluster import MeanShift, estimate_bandwidth

    bandwidth = max(estimate_bandwidth(points, quantile=0.5), 1e-6)
    # The seeds of `bin_seeding`, which the authors use, without its warning for few points.
    seeds = np.unique(np.round(points / bandwidth), axis=0) * bandwidth
    labels = MeanShift(bandwidth=bandwidth, seeds=seeds, cluster_all=False).fit_predict(points)
    largest: Bools = labels == np.bincount(labels[labels >= 0], minlength=1).argmax()
    return largest
