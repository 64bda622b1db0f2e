"""Rules by name, and run one after another: `arc+nnm+median`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fairhold import aggregators, plugins
from fairhold.aggregators.bucketing import SIZE, bucketing
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import Outcome, Rule, require_clients, tolerable, whole
from fairhold.arrays import ratio
from fairhold.errors import InputError, unknown

RuleSource = str | Callable[..., Any]
"""A name in `RULES`, a rule, a function `(updates[, f]) -> vector`, or `file.py:name`."""

PER_ROUND = {"weights", "history", "seed", "previous", "reference"}


@dataclass(frozen=True)
class Link:
    """A rule with its options, as one step of a `Chain` or of a method's pipeline."""

    rule: Rule[Any]
    options: Mapping[str, Any]

    @property
    def merges(self) -> int:
        """How many updates become one of those that it passes on."""
        return whole("size", self.options.get("size", SIZE), 1) if self.rule is bucketing else 1

    def least_clients(self, f: int, passed_on: int) -> int:
        """How many updates it needs in order to tolerate f, and to pass on so many."""
        return max(self.rule.least_clients(f), (passed_on - 1) * self.merges + 1)

    def check(self, n: int, f: int) -> int:
        """Refuse n updates that it cannot serve. Return how many it passes on at most."""
        self.rule.check(n, f)
        return -(-n // self.merges)

    def arguments(self, f: int, values: Mapping[str, Any]) -> dict[str, Any]:
        """What the rule takes of a round's values and of the options, which override them."""
        given = {**values, **self.options, "f": f}
        return {name: value for name, value in given.items() if name in self.rule.options}


class Chain:
    """Any number of pre-aggregators, then one rule.

    A stage is a name in `RULES`, a rule, a function `(updates[, f]) -> vector`, or the place of
    one, `file.py:name`. Each of the `options` goes to every stage that takes it.
    """

    def __init__(self, *stages: RuleSource, options: Mapping[str, Any] | None = None) -> None:
        self.rules = tuple(
            find_rule(part)
            for stage in stages
            for part in (stage.split("+") if isinstance(stage, str) else [stage])
        )
        self.name = "+".join(rule.name for rule in self.rules)
        self.options = dict(options or {})
        self._links = [Link(rule, self.options) for rule in self.rules]
        if not self.rules or self.rules[-1].mixes:
            raise InputError(f"A rule must come last: for instance, {self.name or 'nnm'}+median.")
        for rule in self.rules[:-1]:
            if not rule.mixes:
                raise InputError(f"{rule.name} returns one vector, so no stage can follow it.")
        if len(self.rules) > 1 and self.takes("history"):
            raise InputError(f"{self.rules[-1].name} needs each client's own, unmixed updates.")
        known = {option for rule in self.rules for option in rule.options} - {"f"}
        for option in self.options.keys() - known:
            raise unknown(f"option of {self.name}", option, sorted(known))

    def takes(self, option: str) -> bool:
        return any(option in rule.options for rule in self.rules)

    def least_clients(self, f: int) -> int:
        return reduce(lambda least, link: link.least_clients(f, least), reversed(self._links), 1)

    def check(self, n: int, f: int) -> None:
        """Refuse a federation of n clients, f of them Byzantine, that these rules cannot serve."""
        require_clients(self.name, self.least_clients, n, f)
        for link in self._links:
            n = link.check(n, f)

    def __call__(self, updates: Any, f: int = 0, **values: Any) -> Any:
        """The aggregate. `values` are this round's `weights`, `seed`, `previous`, `reference` and
        `history`; each goes to the stages that take it."""
        return self._run(updates, f, values, explain=False).aggregate

    def explain(self, updates: Any, f: int = 0, **values: Any) -> Outcome:
        """The same aggregate, with its influence traced back through the stages to the clients."""
        return self._run(updates, f, values, explain=True)

    def _run(self, updates: Any, f: int, values: dict[str, Any], explain: bool) -> Outcome:
        for key in values.keys() - PER_ROUND:
            raise unknown("value of a round", key, sorted(PER_ROUND))
        rows = Matrix(updates)
        n, form = len(rows), rows.form
        self.check(n, f)
        outcomes: list[Outcome] = []
        tolerated = f
        for link in self._links:
            given = link.arguments(tolerated, values)
            if outcomes:
                rows = Matrix(outcomes[-1].aggregate, form)
                given.pop("weights", None)  # mixed updates count equally, as in the papers
            if not explain and link is self._links[-1]:
                return Outcome(
                    form.restore(link.rule.aggregate(rows, (), given)), None, np.empty(0, int)
                )
            outcomes.append(link.rule.trace(rows, (), given))
            if dropped := len(outcomes[-1].dropped):
                tolerated = tolerable(self.least_clients, f, n - dropped, dropped)
        traced = [outcome.influence for outcome in outcomes if outcome.influence is not None]
        influence = None
        if len(traced) == len(outcomes):
            product = reduce(np.matmul, reversed(traced))
            influence = ratio(product, product.sum())
        return Outcome(form.restore(outcomes[-1].aggregate), influence, outcomes[0].dropped)


def find_rule(source: RuleSource) -> Rule[Any]:
    """The rule of that name, or a rule made of a user's function."""
    found = plugins.find("rule", source, aggregators.RULES) if isinstance(source, str) else source
    if isinstance(found, Rule):
        return found
    if not callable(found):
        raise InputError(f"The rule {source!r} is not a function.")
    name = getattr(found, "__name__", type(found).__name__)

    def body(updates: Matrix, *args: Any, **kwargs: Any) -> Blend:
        updates.require_screening()
        result = found(updates.form.expose(updates.values[updates.rows]), *args, **kwargs)
        return Blend(updates.vector(f"{name}(updates)", result), None)

    body.__signature__ = inspect.signature(found)  # type: ignore[attr-defined]
    return Rule(body, name, least_clients=lambda f: 1)
