"""The one rule, on each thing that a client can move."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairhold.methods.stratified import limit
from fairhold.metrics.bound import Claims, Rates
from fairhold.metrics.sets import Sets
from fairhold.objectives.strata import Attribute, Strata

GROUPS = np.repeat(np.eye(2), 2, axis=1)
STRATA = Strata((Attribute("sex", ("F", "M"), np.repeat([0, 1], 2)),))


def doubting(tolerate, clients, trusted=()):
    return Sets(tolerate, np.isin(np.arange(clients), trusted))


def test_a_worked_example():
    # The excesses over noise are 0, 1, 2, 19 and 99. With f = 2 the allowance is 1 + 2 · 2.
    shares = limit.kept(np.array([0.5, 2, 3, 20, 100]), np.ones(5), doubting(2, 5))
    np.testing.assert_allclose(shares, [1, 1, 1, 5 / 20, 5 / 100])


@settings(derandomize=True)
@given(st.lists(st.floats(0, 10), min_size=4, max_size=9), st.lists(st.floats(0, 1e18), max_size=3))
def test_liars_cannot_raise_their_allowance_past_the_honest_clients_own(honest, liars):
    pulls = np.array(honest + liars)
    counted = pulls * limit.kept(pulls, np.zeros(len(pulls)), doubting(len(liars), len(pulls)))
    assert counted.max() <= limit.MULTIPLE * max(honest) * (1 + 1e-9)


def test_nothing_jumps_as_a_pull_grows():
    shares = [
        limit.kept(np.array([1, 1, 1, pull]), np.zeros(4), doubting(1, 4))[-1]
        for pull in np.linspace(0, 10, 2001)
    ]
    assert np.abs(np.diff(shares)).max() < 0.003
    assert shares[-1] == pytest.approx(0.2)


def test_a_trusted_client_is_never_limited():
    pulls = np.array([1, 1, 1, 1e9])
    assert limit.kept(pulls, np.zeros(4), doubting(1, 4, [3])).tolist() == [1, 1, 1, 1]
    assert limit.size_weights(pulls[:, None], doubting(1, 4, [3])).tolist() == [1, 1, 1, 1]


def test_the_median_is_numpys_among_the_holders():
    random = np.random.default_rng(0)
    values, held = random.normal(size=(7, 30)), random.random((7, 30)) < 0.6
    expected = [np.median(v[h]) if h.any() else 0 for v, h in zip(values.T, held.T, strict=True)]
    np.testing.assert_allclose(limit.median(values, held), expected)


def test_only_the_vector_that_is_far_from_the_rest_is_limited():
    random = np.random.default_rng(0)
    rows = random.integers(50, 500, (8, 4)).astype(float)
    values = 1 + random.normal(size=(8, 4, 40)) / np.sqrt(rows)[..., None]
    values[0] += 3
    weights = limit.vector_weights(values, rows, 1, np.asarray, doubting(2, 8), STRATA)
    assert weights[0] < 0.1
    assert (weights[1:] == 1).all()


def test_a_forged_label_rate_is_limited():
    rows = np.random.default_rng(0).poisson([300, 40, 400, 200], (7, 4)).astype(float)
    rows[0] = [0, 900, 0, 0]
    weights = limit.label_weights(STRATA.by_label(rows), doubting(1, 7))
    assert weights[0] < 0.1
    assert (weights[1:] == 1).all()


@pytest.mark.parametrize("size", [1, 1e3, 1e12])
def test_a_liar_of_any_size_moves_the_gap_only_by_its_allowance(size):
    rows = np.full((7, 4), 5000.0)
    positives = 0.2 * rows
    rows[0] *= size
    positives[0] = rows[0] * [1, 1, 0, 0]
    rates, shares = limit.limit_rates(Rates(Claims.of(rows, positives, 1), GROUPS), floor=0.05)
    high, low = (rates.most.sum(axis=0) / rates.rows.sum(axis=0)).tolist()
    assert 0 < high - low < 0.065
    assert (shares[1:] == 1).all()
