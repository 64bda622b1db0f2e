"""What the counts say of a target if they are believed: the line between missed and unverified."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairhold.metrics.bound import Claims, Rates
from fairhold.metrics.sets import Sets
from fairhold.objectives.fairness import Constraint


def as_reported(target: Constraint, claims: Claims, margin: float = 0.0) -> float:
    """The constraint's left side if every claim is true. NaN if no two groups are large enough."""
    trusting = replace(claims, sets=Sets(0, claims.sets.trusted))
    cases = Rates(trusting, target.members).worst(target, margin)
    return cases[0].value if cases else np.nan


def is_missed(targets: Sequence[Constraint], reported: Sequence[float]) -> bool:
    """Whether some left side is over its limit. Groups too small to compare miss nothing."""
    return any(value > target.limit for target, value in zip(targets, reported, strict=True))
