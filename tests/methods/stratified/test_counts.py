"""What the server makes of counts alone."""

from itertools import combinations

import numpy as np
import pytest
from fairhold.methods.stratified.counts import believe_counts
from fairhold.methods.stratified.doubts import group_doubts, unevenness
from fairhold.methods.stratified.hedges import Hedges
from fairhold.methods.stratified.mix import cautious_mix

from fairhold.objectives.strata import Attribute, Strata

ROWS = np.array([10_800, 1_330, 17_050, 7_450])
STRATA = Strata((Attribute("sex", ("F", "M"), np.array([0, 0, 1, 1])),))
NOBODY = np.zeros(10, bool)


def federation(alpha, seed, clients=10):
    return np.floor(np.random.default_rng(seed).dirichlet([alpha] * clients, 4).T * ROWS)


def forged(alpha, seed, stratum, rows):
    cells = federation(alpha, seed)
    cells[:3, stratum] += rows
    return cells


def label_rates(rows):
    return rows[1::2] / (rows[0::2] + rows[1::2])


def positive_share(rows):
    return rows[1::2].sum() / rows.sum()


@pytest.mark.parametrize("alpha", [0.25, 0.5, 5])
def test_unevenness_recovers_a_dirichlet_splits_alpha(alpha):
    found = np.median([unevenness(federation(alpha, seed, 30), 0) for seed in range(30)])
    assert found == pytest.approx((4 * alpha) ** -0.5, rel=0.1)


def test_sizes_are_no_part_of_unevenness():
    assert unevenness(np.outer(np.geomspace(1, 1000, 10), ROWS), 3) < 0.001


@pytest.mark.parametrize(("stratum", "rows"), [(1, 0), (1, 1e4), (2, 1e5), (1, 1e14)])
def test_the_search_finds_about_the_widest_set(stratum, rows):
    shortfalls = []
    for seed in range(30):
        cells = forged(0.5, seed, stratum, rows)
        sets = (list(each) for size in range(7, 11) for each in combinations(range(10), size))
        widest = max(np.diff(label_rates(cells[each].sum(axis=0)))[0] for each in sets)
        shortfalls.append(widest - group_doubts(cells, STRATA, 3)[1].highest)
    assert min(shortfalls) > -1e-9
    assert np.mean(shortfalls) < 0.01


@pytest.mark.parametrize("alpha", [0.1, 0.5, 5, 1000])
def test_honest_counts_are_nearly_always_believed(alpha):
    weights = [believe_counts(federation(alpha, seed), NOBODY, STRATA, 3) for seed in range(100)]
    assert np.mean([each.min() > 0.95 for each in weights]) >= 0.95


@pytest.mark.parametrize("alpha", [0.5, 5, 1000])
def test_the_loss_stays_near_an_honest_mix(alpha):
    mixes = [ROWS * cautious_mix(federation(alpha, seed), STRATA, 3) for seed in range(100)]
    assert np.mean([positive_share(each) for each in mixes]) == pytest.approx(0.24, abs=0.03)


@pytest.mark.parametrize("rows", [1e3, 1e12])
def test_forged_positives_barely_move_an_even_federation(rows):
    cells = forged(50, 0, 1, rows)
    cells *= believe_counts(cells, NOBODY, STRATA, 3)[:, None]
    assert label_rates(cells.sum(axis=0))[0] < 0.28
    assert label_rates(cells.sum(axis=0) * cautious_mix(cells, STRATA, 3))[0] < 0.19


@pytest.mark.parametrize("rows", [3e4, 1e12])
def test_no_forgery_makes_the_loss_see_mostly_positives(rows):
    cells = [forged(0.5, seed, 3, rows) for seed in range(30)]
    mixes = [each.sum(axis=0) * cautious_mix(each, STRATA, 3) for each in cells]
    assert np.mean([positive_share(each) for each in mixes]) < 0.47


@pytest.mark.parametrize("rows", [3e4, 1e6, 1e9])
def test_giants_of_the_commoner_label_cannot_widen_their_own_limit(rows):
    cells = federation(1000, 0)
    cells[:3, ::2] += rows
    assert positive_share(cells.sum(axis=0) * cautious_mix(cells, STRATA, 3)) > 0.2


def test_a_hedge_is_on_the_honest_mix_and_forgers_cannot_widen_it():
    slacks = []
    for rows in (1e4, 1e9):
        cells = forged(5, 0, 1, rows)
        hedges, honest = Hedges.of(cells, STRATA, 3).contrasts(0.5, 0.05), cells[3:].sum(axis=0)
        sides = np.repeat([-honest[:2].sum(), honest[2:].sum()], 2)
        np.testing.assert_allclose(hedges.weights[1], honest / sides)
        slacks.append(hedges.slack[1])
    assert slacks == [0, 0]


def test_a_group_that_f_clients_hold_has_no_hedge():
    cells = federation(5, 0)
    cells[3:, :2] = 0
    assert Hedges.of(cells, STRATA, 3) is None
