"""The order in which every model takes a block's rows."""

import numpy as np

from fairhold.arrays import Ints, kernel


@kernel
def shuffled(first: int, stop: int, seed: int, epoch: int) -> Ints:
    """The rows from `first` up to `stop`, in the order that the seed gives for this epoch."""
    # Fisher-Yates on SplitMix64: seeding a NumPy generator costs more than training a small client.
    rows = np.empty(stop - first, np.uint32)
    half = np.uint64(32)
    state = np.uint64(seed) + (np.uint64(epoch) << half)
    for last in range(len(rows)):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        other = ((bits >> half) * np.uint64(last + 1)) >> half
        rows[last] = rows[other]
        rows[other] = first + last
    return rows
