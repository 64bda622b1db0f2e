"""False counts of predictions that still give each row exactly one answer."""

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.federation.messages import Setup
from fairhold.objectives.strata import BINARY, Strata


def counts_of(strata: Strata, counts: Floats, answer: int) -> Floats:
    """One answer's counts: from a last axis of entries to one of strata."""
    return strata.by_answer(counts)[..., strata.answers.index(answer)]


def recounted(
    strata: Strata, counts: Floats, answer: int, claimed: Floats, least: Floats, most: Floats
) -> Floats:
    """The counts by entry, with this answer's moved to the `claimed` count of each stratum.

    The other answers make up the difference, in proportion to their room between `least` and
    `most`. If they lack the room, the claim is cut back.
    """
    if strata.classes == BINARY:
        return claimed
    table, others = strata.by_answer(counts), np.not_equal(strata.answers, answer)
    gain = (claimed - table[..., answer])[..., None]
    room = np.where(gain > 0, strata.by_answer(counts - least), strata.by_answer(most - counts))
    room = np.maximum(room, 0) * others
    total = room.sum(axis=-1, keepdims=True)
    moves = np.clip(gain, -total, total) * np.where(others, -ratio(room, total), 1)
    return np.asarray(table + moves).reshape(counts.shape)


def rounded(setup: Setup, counts: Floats) -> Floats:
    """Whole numbers for each entry, whose sum in each stratum is the old sum, rounded."""
    strata = setup.strata
    if setup.settings.weight and strata.classes > BINARY:  # the sum is a weight, and must stay
        return counts
    running = np.rint(strata.by_answer(np.maximum(counts, 0)).cumsum(axis=-1))
    return np.asarray(np.diff(running, prepend=0)).reshape(counts.shape)
