"""DnC, divide and conquer (Shejwalkar and Houmansadr 2021)."""

import numpy as np

from fairhold.aggregators.core.geometry import lowest, principal_axis
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import positive, rule, whole
from fairhold.arrays import generator, ratio


@rule("dnc")
def dnc(
    updates: Matrix,
    f: int,
    *,
    coordinates: int = 10_000,
    repeats: int = 1,
    strength: float = 1.0,
    seed: int = 0,
) -> Blend:
    """Sample some `coordinates`, centre the updates there, and remove the ⌊strength·f⌋ that lie
    farthest along the top singular vector. Average those that survive all the `repeats`.

    Needs n > 2f, and a new `seed` each round that attackers cannot know. It looks in one direction
    a time, so it gives no bound against attackers who spread out. If nobody survives, it returns 0.
    """
    updates.require_screening()
    n, d = len(updates), updates.values.shape[1]
    size = min(d, whole("coordinates", coordinates, 1))
    keep = n - int(min(n - 1, positive("strength", strength, n) * f))
    random, kept = generator(whole("seed", seed, 0), "dnc"), np.arange(n)
    for _ in range(whole("repeats", repeats, 1)):
        columns = np.sort(random.choice(d, size, replace=False))
        sample = updates.sample(columns)
        _, scores = principal_axis(sample.square_distances(), sample.shares(None), sample.rows)
        kept = np.intersect1d(kept, lowest(scores, keep))
    return updates.combine(ratio(np.bincount(kept, minlength=n), len(kept)))
