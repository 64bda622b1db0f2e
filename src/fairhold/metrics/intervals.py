"""95% sampling intervals: how far a rate, a gap or a ratio may move on unseen rows."""

from collections.abc import Sequence
from math import comb
from statistics import NormalDist

import numpy as np

from fairhold.arrays import Floats, ratio


def effective_rows(weight: Floats, squares: Floats) -> Floats:
    """Kish's (1965) effective size (Σw)² / Σw²: the number of rows, if their weights are equal."""
    return weight * ratio(weight, squares)


def wilson(rate: Floats, rows: Floats, simultaneous: int = 1) -> tuple[Floats, Floats]:
    """Wilson's (1927) interval, widened by Bonferroni's rule to hold for several at once."""
    z = NormalDist().inv_cdf(1 - 0.025 / simultaneous)
    centre = (rate * rows + z**2 / 2) / (rows + z**2)
    reach = z * np.sqrt(np.maximum(rows * rate * (1 - rate), 0) + z**2 / 4) / (rows + z**2)
    return np.clip(centre - reach, 0, rate), np.clip(centre + reach, rate, 1)


def gap_interval(
    compared: Sequence[tuple[Floats, Floats]], simultaneous: int = 1
) -> tuple[float, float]:
    """An interval for the largest gap in some comparisons, each given as its groups' rates and
    rows. It is Newcombe's (1998), for every pair of groups at once."""
    pairs = simultaneous * sum(comb(len(rate), 2) for rate, _ in compared)
    lowest = highest = 0.0
    for rate, rows in compared:
        low, high = wilson(rate, rows, pairs)
        below, above = rate - low, high - rate
        apart = ~np.eye(len(rate), dtype=bool)
        difference = np.subtract.outer(rate, rate)
        lowest = max(lowest, (difference - np.hypot.outer(below, above))[apart].max())
        highest = max(highest, (difference + np.hypot.outer(above, below))[apart].max())
    return float(lowest), float(min(highest, 1))


def ratio_interval(rate: Floats, rows: Floats, base: int) -> tuple[Floats, Floats]:
    """An interval for each rate over that of the group `base`, which must be above 0.

    It combines Wilson's intervals by the method of variance estimates recovery (Donner and Zou).
    """
    low, high = wilson(rate, rows)
    product = rate * rate[base]
    least, most = low * (2 * rate - low), high * (2 * rate - high)
    # The roots of (rate - r·base)² = the variance that the limits imply, in their stable forms.
    lower = ratio(least, product + np.sqrt(np.maximum(product**2 - least * most[base], 0)))
    upper = (product + np.sqrt(np.maximum(product**2 - most * least[base], 0))) / least[base]
    lower[base] = upper[base] = 1
    return lower, upper


def paired_interval(gained: float, lost: float, rows: float) -> tuple[float, float]:
    """Bonett and Price's interval for a difference of two shares of the same rows, from the rows
    that are only in the second and only in the first."""
    up, down = (gained + 1) / (rows + 2), (lost + 1) / (rows + 2)
    reach = NormalDist().inv_cdf(0.975) * ((up + down - (up - down) ** 2) / (rows + 2)) ** 0.5
    return max(up - down - reach, -1.0), min(up - down + reach, 1.0)
