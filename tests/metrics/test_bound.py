from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from fairhold.metrics import sets as module
from fairhold.metrics.bound import Claims
from fairhold.metrics.gaps import largest_gap
from fairhold.metrics.guarantee import establish
from fairhold.metrics.sets import Sets
from fairhold.objectives.fairness import Constraint
from fairhold.objectives.strata import Attribute


def attribute(groups):
    return Attribute("s", tuple(map(str, range(groups))), np.repeat(range(groups), 2))


def on_gaps(groups, metric="spd"):
    each = attribute(groups)
    return [Constraint(each, members, 0.05) for members in each.comparisons(metric)]


def federation(random, clients, groups, sparsity=0.0):
    rows = random.integers(1, 200, (clients, 2 * groups))
    rows *= random.random(rows.shape) >= sparsity
    return rows.astype(float), random.binomial(rows, random.random(rows.shape)).astype(float)


def gap_on(chosen, rows, positives, constraints, shares=None):
    rows, positives = rows[chosen].sum(axis=0), positives[chosen].sum(axis=0)
    if shares is not None:
        rows, positives = shares * (rows > 0), shares * positives / np.maximum(rows, 1)
    held = [each.members[each.members @ rows > 0] for each in constraints]
    return max(np.nan_to_num(largest_gap(rows, positives, [members])) for members in held)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    clients=st.sampled_from([3, 4, 7, 10, 30, 200]),
    groups=st.sampled_from([2, 3, 4, 9]),
    metric=st.sampled_from(["spd", "equal-opportunity", "equalized-odds"]),
    sparsity=st.sampled_from([0, 0.3, 0.8]),
    inflation=st.sampled_from([0, 1, 30, 5e10]),
    known=st.booleans(),
)
def test_the_bound_is_never_below_the_honest_gap(
    seed, clients, groups, metric, sparsity, inflation, known
):
    random = np.random.default_rng(seed)
    f = int(random.integers((clients + 1) // 2))
    rows, positives = federation(random, clients, groups, sparsity * (not known))
    honest = random.permutation(clients) >= random.integers(f + 1)
    shares, target = random.random(2 * groups) if known else None, on_gaps(groups, metric)
    truth = gap_on(honest, rows, positives, target, shares)

    rows[~honest] *= inflation
    positives[~honest] = rows[~honest] * random.integers(2, size=2 * groups)
    positives[random.random(clients) < 0.1] = np.nan
    sets = Sets(f, honest & (random.random(clients) < 0.2))
    claims = replace(Claims.of(rows, positives), sets=sets, shares=shares)

    assert establish(target, claims).gap >= truth - 1e-9


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_it_is_exact_when_sets_are_listed_and_no_lower_when_they_are_not(seed, known, monkeypatch):
    random = np.random.default_rng(seed)
    rows, positives = federation(random, 8, 7)
    shares = random.random(14) if known else None
    sets = [list(kept) for size in (6, 7, 8) for kept in combinations(range(8), size)]
    exact = max(gap_on(each, rows, positives, on_gaps(7), shares) for each in sets)

    def bound():
        return establish(on_gaps(7), replace(Claims.of(rows, positives, 2), shares=shares)).gap

    assert bound() == pytest.approx(exact)
    monkeypatch.setattr(module, "_list", lambda *_: None)
    assert bound() >= exact - 1e-12


def test_unlisted_sets_cost_little_where_sites_differ_in_level_and_not_in_gap():
    rows = np.full((20, 4), 1000.0)
    positives = rows * np.linspace(0.1, 0.6, 20)[:, None] + [20, 20, 0, 0]
    assert establish(on_gaps(2), Claims.of(rows, positives, 6)).gap == pytest.approx(0.02)


def test_a_silent_clients_rows_take_their_worst_predictions():
    rows = np.array([[10.0, 0, 10, 0], [10, 0, 10, 0]])
    assert establish(on_gaps(2), Claims.of(rows, rows / 2 * [[1], [np.nan]])).gap == 0.5


def test_a_group_that_one_client_holds_is_compared_on_the_sets_that_have_it():
    rows = np.array([[10.0, 0, 10, 0], [10, 0, 0, 0], [10, 0, 0, 0]])
    positives = np.array([[5.0, 0, 2, 0], [5, 0, 0, 0], [5, 0, 0, 0]])
    assert establish(on_gaps(2), Claims.of(rows, positives, 1)).gap == pytest.approx(0.3)


def test_small_groups_are_named_and_one_group_alone_establishes_nothing():
    rows = np.array([[100.0, 0, 100, 0, 9, 0]])
    claims = Claims.of(rows, rows * [0.5, 0, 0.5, 0, 1, 0])
    found = establish(on_gaps(3), replace(claims, min_group=10))
    assert (found.gap, found.met, found.small_groups) == (0, True, {"s": ["2"]})
    assert not establish(on_gaps(3), replace(claims, min_group=101)).met


def test_hidden_rows_may_have_any_predictions():
    rows = np.array([[96.0, 0, 50, 50]])
    claims = replace(Claims.of(rows, rows * 0), hidden=4)
    assert establish(on_gaps(2), claims).gap == pytest.approx(4 / 100)


def test_the_margin_for_new_people_is_a_one_sided_interval_and_the_fits_optimism():
    rows = np.array([[5000.0, 5000, 2000, 2000]])
    claims = Claims.of(rows, rows * [0.3, 0.3, 0.28, 0.28])
    expected = 0.02 + norm.ppf(0.95) * np.sqrt(0.3 * 0.7 / 10_000 + 0.28 * 0.72 / 4000)
    assert establish(on_gaps(2), claims, new=True).gap == pytest.approx(expected, abs=1e-5)
    fitted = replace(claims, optimism=np.array([0.01, 0.01, 0, 0]))
    assert establish(on_gaps(2), fitted, new=True).gap == pytest.approx(expected + 0.01, abs=1e-5)


@pytest.mark.parametrize(("favourable", "expected"), [(1, 0.2 / 0.5), (0, 0.5 / 0.8)])
def test_the_least_ratio_is_over_the_sets(favourable, expected):
    rows = np.tile([100.0, 0, 100, 0], (3, 1))
    positives = np.array([[50.0, 0, 20, 0], [50, 0, 20, 0], [40, 0, 40, 0]])
    floor = Constraint.on_ratio(attribute(2), 0.5, favourable)
    found = establish([floor], Claims.of(rows, positives, 1))
    assert found.ratio == pytest.approx(expected, abs=2e-4)
    assert found.met == (expected >= 0.5)
