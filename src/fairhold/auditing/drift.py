"""How an audit's rows differ from those that the model was trained and tested on."""

from collections.abc import Iterator

import numpy as np

from fairhold.arrays import Floats
from fairhold.result import Evaluation, Interval, Rate, Result, Shift
from fairhold.schema.definition import Schema

SMALL_EFFECT = 0.2
"""A feature has shifted if its mean moved by this many deviations: Cohen's small effect."""
_BY_CHANCE = 4
"""And by this many standard errors, which one of hundreds of features seldom does by chance."""

_Pair = tuple[str, Rate | None, Rate | None]


def outcome_shifts(trained: Result, now: Evaluation) -> Iterator[Shift]:
    """Rates and gaps beside the run's own. One has shifted if their 95% intervals do not meet."""
    before = trained.evaluation
    shared = [name for name in before.attributes if name in now.attributes]
    rates: list[_Pair] = [("Accuracy", before.accuracy, now.accuracy)]
    for answer, own in (now.by_class or {"": now}).items():
        rates += _rates(answer, before.by_class.get(answer, before), own, shared)
    for name, old, new in rates:
        if old and new and old.value is not None and new.value is not None:
            yield Shift("rate", name, old.value, new.value, _apart(old.interval, new.interval))
    for name in shared:
        was, has = before.attributes[name].covered, now.attributes[name].covered
        for metric in trained.settings.metrics:
            if (first := was.gaps[metric]) is not None and (last := has.gaps[metric]) is not None:
                notable = _apart(was.intervals[metric], has.intervals[metric])
                yield Shift("gap", f"Gap by {name} ({metric})", first, last, notable)


def _rates(answer: str, before: Evaluation, now: Evaluation, shared: list[str]) -> list[_Pair]:
    """The rates of one class against the rest, or with no `answer` those of a yes."""
    got, had = (
        (f"the answer {answer}", f"the class {answer}") if answer else ("a yes", "the outcome")
    )
    of = f" of {answer}" if answer else ""
    rates: list[_Pair] = [
        (f"Share with {got}", before.positive_rate, now.positive_rate),
        (f"Share with {had}", before.label_rate, now.label_rate),
        (f"Recall{of}", before.recall, now.recall),
        (f"Precision{of}", before.precision, now.precision),
    ]
    for name in shared:
        earlier = {each.group: each.positive_rate for each in before.attributes[name].groups}
        rates += [
            (f"Share with {got}, {name}: {each.group}", earlier.get(each.group), each.positive_rate)
            for each in now.attributes[name].groups
        ]
    return rates


def feature_shifts(schema: Schema, means: Floats, rows: float) -> Iterator[Shift]:
    """Each quantity's mean, and the share of each category or missing value that has shifted."""
    count, means = len(schema.quantities), means[: schema.width]
    shares, now = schema.frequencies[count:], np.clip(means[count:], 0, 1)
    least = max(SMALL_EFFECT, _BY_CHANCE / float(np.sqrt(rows)))
    lacking = iter(now)
    for quantity, mean in zip(schema.quantities, means.tolist(), strict=False):
        # A missing value's feature is 0, which would pull the mean towards the centre.
        if (present := 1 - float(next(lacking)) if quantity.indicator else 1.0) > 0:
            unit = ", mean day since 1970" if quantity.date else ", mean"
            value = quantity.centre + quantity.scale * mean / present
            yield Shift("feature", quantity.name + unit, quantity.centre, value, abs(mean) > least)
    known = [True] * (schema.dense_width - count)
    for each in schema.categories:
        # Training's share of other values includes those that a site held too few of to name.
        other = len(known) + len(each.values)
        known += [bool(each.shares)] * len(each.values)
        known.append(bool(each.shares and now[other] > shares[other]))
    effects = np.abs(2 * np.arcsin(np.sqrt(now)) - 2 * np.arcsin(np.sqrt(shares)))  # Cohen's h
    for at in np.flatnonzero((effects > least) & np.array(known, bool)):
        name = f"{schema.feature_names[count + at]}, share"
        yield Shift("feature", name, round(float(shares[at]), 2), round(float(now[at]), 2), True)


def _apart(first: Interval | None, second: Interval | None) -> bool:
    return bool(first and second and (first[1] < second[0] or second[1] < first[0]))
