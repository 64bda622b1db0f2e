"""How well the model tells the labels apart: its true- less its false-positive rate, in groups."""

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.methods.stratified.reports import Statistic
from fairhold.metrics.bound import highest_rates


def separation_scores(rates: Statistic) -> Floats:
    """Each client's separation, as a z-score."""
    weights, differences = _by_group(rates)
    # Privacy's noise counts twice: unlike the rows, it gets a fresh try in every round.
    added = weights**2 * (rates.added[:, 0::2] + rates.added[:, 1::2])
    return ratio(differences.sum(axis=1), np.sqrt(weights.sum(axis=1) / 4 + 2 * added.sum(axis=1)))


def sure_separation(rates: Statistic, tolerate: int) -> float:
    """The least separation on any n - f clients, so liars cannot raise it."""
    weights, differences = (each.sum(axis=1, keepdims=True) for each in _by_group(rates))
    negated, _ = highest_rates(-differences, weights, tolerate)
    return -float(negated[0])


def _by_group(rates: Statistic) -> tuple[Floats, Floats]:
    """Clients × groups: the precision of a separation, and the separation times that."""
    shares, rows = rates.values[..., 0], rates.rows
    weights = ratio(rows[:, 0::2] * rows[:, 1::2], rows[:, 0::2] + rows[:, 1::2])
    return weights, weights * (shares[:, 1::2] - shares[:, 0::2])
