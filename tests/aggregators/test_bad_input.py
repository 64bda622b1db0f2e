import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fairhold import aggregators
from fairhold.errors import InputError

X = np.arange(12.0).reshape(6, 2)


@pytest.mark.parametrize(
    ("last", "expected", "dropped"), [(np.nan, 2.5, [4]), (np.inf, 2.5, [4]), (3e38, 3, [])]
)
def test_median_beside_a_wild_value(last, expected, dropped):
    outcome = aggregators.median.explain(np.array([[1], [2], [3], [4], [last]], np.float32))
    assert outcome.aggregate == expected
    assert_array_equal(outcome.dropped, dropped)


@pytest.mark.parametrize("form", [lambda rows: rows, list, lambda rows: rows.astype("f4")])
def test_a_row_with_a_masked_value_is_dropped(form):
    updates = form(np.ma.masked_equal([[1, 1], [3, 3], [-999, 5]], -999))
    assert_array_equal(aggregators.mean(updates), [2, 2])
    assert_array_equal(aggregators.Chain("nnm+median").explain(updates).dropped, [2])
    assert_array_equal(aggregators.mean(np.ma.array(X)), aggregators.mean(X))


def test_float32_distances_between_whole_models_do_not_cancel():
    random = np.random.default_rng(0)
    updates = random.normal(0, 1e-4, (20, 100_000))
    updates[[0, 7, 8, 19]] *= 3
    models = (random.normal(size=100_000) + updates).astype(np.float32)
    influence = aggregators.multi_krum.explain(models, f=4).influence
    assert_array_equal(np.flatnonzero(influence == 0), [0, 7, 8, 19])


def test_dropping_a_row_keeps_f_while_enough_clients_are_left():
    updates = np.array([[1], [2], [3], [1000], [np.nan]])
    assert aggregators.trimmed_mean(updates, 1) == 2.5
    assert aggregators.trimmed_mean(updates, f=2) == 2.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: aggregators.bulyan(X, f=1), "at least 7 clients .* there are 6"),
        (lambda: aggregators.krum(X[:3], f=1), "at least 4 clients .* there are 3"),
        (lambda: aggregators.trimmed_mean(X, 3), "at least 7 clients"),
        (lambda: aggregators.mda.check(100, 25), "at most 24"),
        (lambda: aggregators.smea(np.ones((100, 2)), f=20), "past its limit"),
        (lambda: aggregators.krum(X, f=-1), "`f` must be a whole number"),
        (lambda: aggregators.krum(X, f=0.2), "`f` must be a whole number"),
        (lambda: aggregators.multi_krum(X, f=1, keep=7), "from 1 to 6"),
        (lambda: aggregators.norm_clipping(X, radius=np.nan), "`radius` must be a number"),
        (lambda: aggregators.median([1, 2, 3]), r"n × d .* \(3,\)"),
        (lambda: aggregators.median(np.empty((0, 3))), "n × d"),
        (lambda: aggregators.median([[1, 2], [3]]), "cannot be read"),
        (lambda: aggregators.median([["a"], ["b"]]), "real numbers"),
        (lambda: aggregators.median(X * np.nan), "None of the 6"),
        (lambda: aggregators.krum([[1], *[[np.nan]] * 3], f=1), "only 1 of the 4"),
        (lambda: aggregators.mean(X, weights=[1, 2]), "6 finite numbers"),
        (lambda: aggregators.mean(X, weights=[1, 1, 1, 1, 1, -900]), "none negative"),
        (lambda: aggregators.mean(X, weights=[1, 1, 1, 1, 1, np.nan]), "6 finite numbers"),
        (lambda: aggregators.mean(X, weights=np.zeros(6)), "all 0"),
        (lambda: aggregators.fltrust(X, reference=[1, np.nan]), "2 finite numbers"),
        (lambda: aggregators.fltrust(X, reference=np.ma.masked_equal([1, 2], 2)), "2 finite"),
        (lambda: aggregators.mean(X, weights=np.ma.masked_equal(range(6), 2)), "6 finite"),
        (lambda: aggregators.foolsgold(X, history=X[:2]), "one finite row for each"),
        (lambda: aggregators.monna([[np.nan], [1], [2]], f=1), "row 0"),
    ],
)
def test_refusal_names_the_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
