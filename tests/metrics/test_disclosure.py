import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fairhold.metrics.counts import Counts
from fairhold.metrics.disclosure import publishable, withheld_clients
from fairhold.metrics.evaluation import Reading, evaluate
from fairhold.objectives.strata import Attribute, Strata

STRATA = Strata((Attribute("s", ("a", "b", "c"), np.repeat([0, 1, 2, -1], 2)),))
counts = st.sampled_from([0, 0, 1, 2, 4, 5, 6, 40, 300])
quick = settings(derandomize=True, deadline=None)


def tiny(rows):
    return ((rows > 0) & (rows < 5)).any()


@quick
@given(arrays(float, 8, elements=counts))
def test_a_published_table_has_no_small_count_and_keeps_what_it_can(rows):
    shown = publishable(Counts.of(rows, rows // 2), STRATA)
    assert not tiny(shown.rows)
    if rows.sum() >= 5:
        assert (shown.rows.sum(), shown.positives.sum()) == (rows.sum(), (rows // 2).sum())
    if not tiny(groups := rows.reshape(4, 2).sum(axis=1)):
        assert (shown.rows.reshape(4, 2).sum(axis=1) == groups).all()
    if not tiny(rows):
        assert (shown.rows == rows).all()


@quick
@given(arrays(float, 8, elements=counts), arrays(float, 8, elements=st.floats(0, 1)))
def test_a_published_figure_is_near_the_truth_or_withheld(rows, rates):
    exact = Counts.of(rows, np.round(rows * rates))
    true, shown = (evaluate(each, Reading(STRATA)) for each in (exact, publishable(exact, STRATA)))
    for name in ("accuracy", "recall", "precision"):
        value, truth = getattr(shown, name).value, getattr(true, name).value
        assert value == truth if not tiny(rows) else value is None or abs(value - truth) <= 0.05


@quick
@given(arrays(float, (5, 3), elements=counts), arrays(bool, 5))
def test_no_small_count_follows_from_the_clients_that_are_shown(rows, pooled):
    shown = ~withheld_clients(rows, pooled)
    assert not tiny(rows[shown])
    if not tiny(total := rows[pooled].sum(axis=0)):
        assert not tiny(total - rows[shown & pooled].sum(axis=0))
    assert shown.all() or tiny(rows)
