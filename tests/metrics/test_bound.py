from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairhold.metrics import bound as module
from fairhold.metrics.bound import Claims, bound, conditional_bound, possible_members
from fairhold.metrics.gaps import largest_gap
from fairhold.objectives.strata import Attribute


def comparisons(groups, metric="spd"):
    return Attribute("s", tuple("abcd"[:groups]), np.repeat(range(groups), 2)).comparisons(metric)


def federation(random, clients, groups, sparsity=0.0):
    rows = random.integers(1, 200, (clients, 2 * groups))
    rows *= random.random(rows.shape) >= sparsity
    return rows.astype(float), random.binomial(rows, random.random(rows.shape)).astype(float)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    clients=st.sampled_from([3, 4, 7, 10, 30, 200]),
    groups=st.integers(2, 4),
    metric=st.sampled_from(["spd", "equal-opportunity", "equalized-odds"]),
    sparsity=st.sampled_from([0, 0.3, 0.8]),
    inflation=st.sampled_from([0, 1, 30, 5e10]),
)
def test_the_bound_is_never_below_the_honest_gap(
    seed, clients, groups, metric, sparsity, inflation
):
    random = np.random.default_rng(seed)
    f = int(random.integers((clients + 1) // 2))
    rows, positives = federation(random, clients, groups, sparsity)
    honest = random.permutation(clients) >= random.integers(f + 1)
    compared = comparisons(groups, metric)
    truth = largest_gap(rows[honest].sum(axis=0), positives[honest].sum(axis=0), compared)

    rows[~honest] *= inflation
    positives[~honest] = rows[~honest] * random.integers(2, size=2 * groups)
    claims = Claims.of(rows, positives, answered=random.random(clients) > 0.1)

    assert bound(claims, compared, f) >= (1 if np.isnan(truth) else truth - 1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_the_bound_is_exact_when_small_and_its_relaxation_is_above_it(seed, monkeypatch):
    rows, positives = federation(np.random.default_rng(seed), 8, 3)
    sets = [list(kept) for size in (6, 7, 8) for kept in combinations(range(8), size)]
    exact = max(largest_gap(rows[s].sum(0), positives[s].sum(0), comparisons(3)) for s in sets)
    claims = Claims(rows, positives, positives)
    assert bound(claims, comparisons(3), 2) == pytest.approx(exact)

    monkeypatch.setattr(module, "_listed_sets", lambda *_: None)
    rates = np.array(
        [
            positives[s].reshape(-1, 3, 2).sum((0, 2)) / rows[s].reshape(-1, 3, 2).sum((0, 2))
            for s in sets
        ]
    )
    apart = np.subtract.outer(rates.max(axis=0), rates.min(axis=0))[~np.eye(3, dtype=bool)].max()
    assert bound(claims, comparisons(3), 2) == pytest.approx(apart)
    assert apart >= exact - 1e-12


def test_a_silent_clients_rows_take_their_worst_predictions():
    rows = np.array([[10.0, 0, 10, 0], [10, 0, 10, 0]])
    claims = Claims.of(rows, rows / 2, answered=np.array([True, False]))
    assert bound(claims, comparisons(2), 0) == 0.5


def test_a_group_that_only_f_clients_hold_gives_one():
    rows = np.array([[10.0, 0, 10, 0], [10, 0, 0, 0], [10, 0, 0, 0]])
    assert bound(Claims(rows, rows / 2, rows / 2), comparisons(2), 1) == 1


@pytest.mark.parametrize(("clients", "f"), [(7, 2), (60, 20)])
def test_catching_every_liar_makes_the_conditional_bound_tight(clients, f):
    rows, positives = federation(np.random.default_rng(0), clients, 2)
    conflicts = np.zeros((clients, clients))
    conflicts[:f, f:] = conflicts[f:, :f] = 1
    truth = largest_gap(rows[f:].sum(0), positives[f:].sum(0), comparisons(2))
    claims = Claims(rows, positives, positives)
    assert conditional_bound(claims, comparisons(2), f, conflicts) == pytest.approx(truth)
    assert conditional_bound(claims, comparisons(2), f, 1 - np.eye(clients)) is None


@pytest.mark.parametrize(("clients", "f"), [(10, 3), (100, 30)])
def test_liars_cannot_put_an_honest_client_out_of_the_core(clients, f):
    random = np.random.default_rng(0)
    for _ in range(50):
        conflicts = np.zeros((clients, clients))
        conflicts[:f] = random.random((f, clients)) < random.random((f, 1))
        assert possible_members(np.maximum(conflicts, conflicts.T), f)[f:].all()
