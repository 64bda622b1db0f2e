"""What shows that two sets of rows write one column in different ways."""

import math

ENOUGH_ROWS = 30
"""Fewer rows say too little about a column's mean and deviation."""

Moments = tuple[float, float]
"""A mean and a standard deviation."""


def other_units(one: Moments, other: Moments) -> bool:
    """Whether a change of units or of codes explains the difference better than the people do."""
    (mean, deviation), (other_mean, other_deviation) = one, other
    if not (deviation > 0 and other_deviation > 0):
        return False
    starts = _lower_code(one), _lower_code(other)
    if None not in starts:
        return starts[0] != starts[1]
    apart = abs(mean - other_mean)
    if apart > 5 * max(deviation, other_deviation):
        return True
    # In a column that is mostly zeros, both figures can move far with a few rows.
    if mean * other_mean <= 0 or abs(mean) < deviation / 2 or abs(other_mean) < other_deviation / 2:
        return False
    factor = math.log(abs(mean)) - math.log(abs(other_mean))
    spread = math.log(deviation) - math.log(other_deviation)
    if factor * spread > 0 and min(abs(factor), abs(spread)) >= math.log(8):
        return True
    alike = abs(factor - spread) < math.log(1.3)
    return alike and abs(factor) > math.log(1.5) and apart > 2 * min(deviation, other_deviation)


def abbreviates(one: str, other: str) -> bool:
    """Whether one folded value is the other's initial, as f is of female."""
    short, long = sorted((one, other), key=len)
    return (
        len(short) == 1
        and short.isalpha()
        and long.startswith(short)
        and (len(long) > 2 or long == "no")
    )


def _lower_code(moments: Moments) -> int | None:
    """0 for a column of 0 and 1, and 1 for a column of 1 and 2, whose mean fixes its deviation."""
    mean, deviation = moments
    share = mean % 1
    two_valued = 0 < mean < 2 and abs(math.sqrt(share * (1 - share)) - deviation) < 0.015
    return int(mean) if two_valued else None
