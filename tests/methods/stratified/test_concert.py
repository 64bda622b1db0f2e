"""Limits on what f clients can do together, each within its own allowance."""

import numpy as np
import pytest
from fairhold.methods.stratified.allowances import Residuals, Stake
from fairhold.methods.stratified.margins import hidden_gaps
from fairhold.methods.stratified.reports import Statistic

CLIENTS, LIARS = 40, 12
GAP = np.array([[1.0, -1.0]])


def statistic(values):
    rows = np.full(values.shape[:2], 100.0)
    return Statistic("", values, rows, np.ones_like(rows), values.shape[2], 0 * rows)


def hidden(seed, lie):
    rates = np.random.default_rng(seed).normal(0.3, 0.02, (CLIENTS, 2, 1))
    rates[:LIARS, 1] += lie
    return hidden_gaps(GAP, statistic(rates), np.ones(CLIENTS), LIARS)[0]


def test_honest_scatter_hides_almost_nothing():
    assert np.mean([hidden(seed, 0) for seed in range(50)]) < 0.002


@pytest.mark.parametrize("lie", [0.15, 0.5])
def test_what_liars_hide_is_found_but_for_the_honest_scatter(lie):
    found = np.mean([hidden(seed, lie) for seed in range(50)])
    assert lie * LIARS / CLIENTS - 0.025 < found <= lie * LIARS / CLIENTS


def test_pulls_of_one_length_are_cut_only_if_they_point_one_way():
    values = np.random.default_rng(0).normal(size=(CLIENTS, 1, 60))
    values /= np.linalg.norm(values, axis=2, keepdims=True)
    aligned = np.concatenate([values[[0] * LIARS], values[LIARS:]])
    honest, stake = np.arange(CLIENTS) >= LIARS, Stake(np.ones((1, 1)), 0.0)
    apart, together = (
        Residuals.of(statistic(each), honest * 1.0, LIARS).overshoot(stake, np.ones(CLIENTS), LIARS)
        for each in (values, aligned)
    )
    assert apart.max() < 1
    assert together[:LIARS].min() > 2
