"""What the counts establish about a fairness target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from math import comb

import numpy as np

from fairhold.arrays import Floats
from fairhold.metrics.bound import Claims, Rates
from fairhold.objectives.fairness import Constraint


@dataclass(frozen=True)
class Guarantee:
    """Bounds that hold whichever of the doubted clients lie."""

    gap: float
    """The most that any gap can be. It is 1 if some attribute has no two groups to compare."""
    ratio: float | None
    """The least that any ratio with a floor can be."""
    met: bool
    small_groups: dict[str, list[str]]
    """By attribute, the groups that have too few rows to be compared."""


def margins(rates: Sequence[Rates], *, new: bool) -> Callable[[Rates, Constraint], Floats]:
    """What to add to each pair of groups, so that all of these bounds hold at once."""
    sizes = [int(each.compared.sum()) for each in rates]
    terms, pairs = sum(len(each.terms) for each in rates), sum(comb(size, 2) for size in sizes)

    def of(each: Rates, constraint: Constraint) -> Floats:
        blur = each.blur(constraint, terms)
        return blur + each.sampling(constraint, pairs) if new else blur

    return of


def establish(
    constraints: Sequence[Constraint],
    claims: Claims | Sequence[Claims],
    *,
    new: bool = False,
    compared: Claims | None = None,
) -> Guarantee:
    """The guarantee on the honest clients' own rows, or for `new` people like them.

    Give one `Claims` for all of the constraints, or one for each. The groups that are large
    enough in `compared` are the ones to compare, even where the claims have no rows of them.
    """
    claims = [claims] * len(constraints) if isinstance(claims, Claims) else claims
    rates = [
        Rates(said, each.members, Rates(compared, each.members).compared if compared else None)
        for said, each in zip(claims, constraints, strict=True)
    ]
    margin = margins(rates, new=new)

    def worst(each: Rates, constraint: Constraint) -> float:
        cases = each.worst(constraint, margin(each, constraint))
        return cases[0].value if cases else np.inf

    gap, ratios, met, small = 0.0, [], True, dict[str, list[str]]()
    for each, constraint in zip(rates, constraints, strict=True):
        value, attribute = worst(each, constraint), constraint.attribute
        met &= min(value, 1) <= constraint.limit
        if constraint.favourable is None:
            gap = max(gap, min(value, 1.0))
        else:
            holds, fails = 0.0, 1.0 + 1e-4
            while fails - holds > 1e-4:
                least = (holds + fails) / 2
                trial = Constraint.on_ratio(attribute, least, constraint.favourable)
                holds, fails = (
                    (least, fails) if worst(each, trial) <= trial.limit else (holds, least)
                )
            ratios.append(min(holds, 1.0))
        if names := list(compress(attribute.groups, ~each.compared)):
            small[attribute.name] = list(dict.fromkeys([*small.get(attribute.name, []), *names]))
    return Guarantee(gap, min(ratios, default=None), bool(met), small)
