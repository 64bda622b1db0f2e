"""The hedges give a sharp model more room, which liars must not be able to claim."""

from itertools import combinations

import numpy as np
import pytest
from clinics import patients, sites_of
from fairhold.methods.stratified.reports import Statistic
from fairhold.methods.stratified.separation import sure_separation
from msgspec.structs import replace

from fairhold.simulation import simulate


def separation_of(shares, rows, tolerate=0):
    none = np.zeros_like(rows)
    return sure_separation(Statistic("rates", shares[..., None], rows, none, 1, none), tolerate)


def test_separation_is_the_true_less_the_false_positive_rate_within_groups():
    shares, rows = np.array([[0.1, 0.7, 0.3, 0.9]]), np.array([[900.0, 20, 50, 400]])
    assert separation_of(shares, rows) == pytest.approx(0.6)


@pytest.mark.parametrize("seed", range(10))
def test_the_sure_separation_is_the_least_on_any_possible_honest_set(seed):
    random = np.random.default_rng(seed)
    shares, rows = random.random((7, 4)), np.ceil(10 ** random.uniform(0, 6, (7, 4)))
    sets = (list(each) for size in (5, 6, 7) for each in combinations(range(7), size))
    least = min(separation_of(shares[each], rows[each]) for each in sets)
    assert separation_of(shares, rows, 2) == pytest.approx(least)


def test_hedges_cost_little_where_labels_are_balanced_and_well_separated():
    lost = []
    for seed in range(8):
        frame = patients(4000, seed).drop("site")
        sites = sites_of(frame, client_column=None, clients=10, alpha=0.5, tolerate=3, seed=seed)
        ours, oracle = (
            simulate(replace(sites.settings, method=method), sites=sites).result.accuracy
            for method in ("stratified", "oracle")
        )
        lost.append(oracle - ours)
    assert np.mean(lost) < 0.005
