import msgspec
import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics as sklearn

from fairhold.metrics import gaps
from fairhold.metrics.clients import client_records
from fairhold.metrics.counts import Counts
from fairhold.metrics.disclosure import publishable
from fairhold.metrics.evaluation import Reading, evaluate
from fairhold.objectives.strata import Attribute, Strata

THEIRS = {
    "spd": fairlearn.demographic_parity_difference,
    "equal-opportunity": fairlearn.equal_opportunity_difference,
    "equalized-odds": fairlearn.equalized_odds_difference,
}


def reading(classes, groups, favourable=None):
    attribute = Attribute("s", tuple("abc"[:groups]), np.arange(groups).repeat(classes), classes)
    strata = Strata((attribute,) if groups else (), classes)
    return Reading(strata, favourable=favourable, classes=tuple("ABCDEFGHIJ"[:classes]))


def people(classes, groups, rows=3000):
    random = np.random.default_rng(classes)
    group, labels = random.integers(max(groups, 1), size=rows), random.integers(classes, size=rows)
    guesses = np.maximum(random.integers(classes, size=rows) - group, 0)
    return group, labels, np.where(random.random(rows) < 0.6, labels, guesses)


def counted(strata, group, labels, answers, weights=None):
    stratum = strata.classes * group + labels
    squares = None if weights is None else weights**2
    rows, *sums = (np.bincount(stratum, each, len(strata)) for each in (None, weights, squares))
    entries = np.bincount(strata.classes * stratum + answers, weights, strata.entries)
    return Counts.of(rows.astype(float), entries, *sums)


@pytest.mark.parametrize(("classes", "groups", "weighted"), [(3, 2, False), (4, 3, True)])
def test_gaps_are_fairlearns_largest_over_the_classes(classes, groups, weighted):
    read, (group, labels, answers) = reading(classes, groups, 0), people(classes, groups)
    weights = 1.0 + np.arange(len(group)) % 3 if weighted else None
    counts = counted(read.strata, group, labels, answers, weights)
    found, given = evaluate(counts, read), {"sensitive_features": group, "sample_weight": weights}
    whole = found.attributes["s"]
    for metric, theirs in THEIRS.items():
        expected = [theirs(labels == k, answers == k, **given) for k in range(classes)]
        own = [each.attributes["s"] for each in found.by_class.values()]
        assert [each.gaps[metric] for each in own] == pytest.approx(expected)
        assert whole.gaps[metric] == pytest.approx(max(expected))
        assert whole.intervals[metric][1] > max(each.intervals[metric][1] for each in own)
        compared = read.strata.comparisons(metric)
        largest = gaps.largest_gap(counts.weight, counts.positives, compared)
        assert largest == pytest.approx(max(expected))
    ratio = fairlearn.demographic_parity_ratio(labels == 0, answers == 0, **given)
    assert whole.disparate_impact == pytest.approx(ratio)
    assert [each.accuracy.value for each in whole.groups] == pytest.approx(
        [
            np.average(labels == answers, weights=(group == each) * (weights if weighted else 1))
            for each in range(groups)
        ]
    )


@pytest.mark.parametrize(("classes", "groups"), [(3, 2), (10, 0)])
def test_accuracy_recall_precision_and_confusion_are_scikit_learns(classes, groups):
    read, (group, labels, answers) = reading(classes, groups), people(classes, groups)
    found = evaluate(counted(read.strata, group, labels, answers), read)
    precision, recall, _, support = sklearn.precision_recall_fscore_support(labels, answers)
    assert found.accuracy.value == sklearn.accuracy_score(labels, answers)
    assert found.majority_accuracy == support.max() / found.rows
    assert [each.recall.value for each in found.by_class.values()] == pytest.approx(recall)
    assert [each.precision.value for each in found.by_class.values()] == pytest.approx(precision)
    confusion = sklearn.confusion_matrix(labels, answers, normalize="true")
    assert list(found.confusion.values()) == confusion.round(2).tolist()
    assert all(each.disparate_impact is None for each in found.attributes.values())
    assert msgspec.json.decode(msgspec.json.encode(found), type=type(found)) == found


def test_a_clients_own_gap_and_accuracy_are_those_of_its_rows():
    read, rows = reading(3, 2), np.array(people(3, 2))
    own = [counted(read.strata, *each) for each in np.hsplit(rows, 2)]
    counts = Counts.of(*(np.stack([getattr(c, n) for c in own]) for n in ("rows", "positives")))
    records = client_records("xy", counts.rows, counts, np.ones(2, bool), np.ones(2), read)
    for record, (group, labels, answers) in zip(records, np.hsplit(rows, 2), strict=True):
        gap = max(
            THEIRS["spd"](labels == k, answers == k, sensitive_features=group) for k in range(3)
        )
        assert (record.gap, record.accuracy) == pytest.approx(
            (gap, np.mean(labels == answers)), abs=5e-4
        )
        assert record.groups["s"] == dict(zip("ab", np.bincount(group), strict=True))


@pytest.mark.parametrize("groups", [0, 2])
@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(int, 8, elements=st.sampled_from([0, 1, 3, 4, 5, 40, 300])))
def test_small_strata_are_hidden_and_what_is_shown_is_near_the_truth(groups, rows):
    read = reading(4, groups)
    stratum = np.repeat(np.arange(len(read.strata)), rows[: len(read.strata)])
    group, labels = np.divmod(stratum, 4)
    answers = np.where(np.arange(len(labels)) % 5, labels, 0)
    exact = counted(read.strata, group, labels, answers)
    safe = publishable(exact, read.strata)
    assert not ((safe.rows > 0) & (safe.rows < 5)).any()
    assert (read.strata.by_answer(safe.positives).sum(axis=1) == safe.rows).all()
    true, shown = evaluate(exact, read), evaluate(safe, read)
    pairs = [(true.accuracy, shown.accuracy)]
    for name, each in shown.by_class.items():
        pairs += [(true.by_class[name].recall, each.recall)]
        pairs += [(true.by_class[name].precision, each.precision)]
    assert all(b.value is None or abs(a.value - b.value) <= 0.05 for a, b in pairs)


def test_many_small_strata_neither_pull_accuracy_down_nor_make_up_a_gap():
    read = reading(10, 2)
    group, labels = np.divmod(np.repeat(np.arange(20), [30] * 10 + [4] * 8 + [6, 9]), 10)
    exact = counted(read.strata, group, labels, labels)
    shown = evaluate(publishable(exact, read.strata), read)
    assert shown.accuracy.rows - shown.accuracy.count == 2  # of the 32 who were moved
    gap = {name: each.attributes["s"].gaps for name, each in shown.by_class.items()}
    assert (gap["I"]["equal-opportunity"], gap["J"]["equal-opportunity"]) == (0, None)
    assert gap["J"]["spd"] == pytest.approx(9 / 47 - 1 / 10)
    assert list(shown.confusion) == ["I"]
