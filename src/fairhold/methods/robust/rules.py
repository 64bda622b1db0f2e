"""The rules of `aggregators`, and a user's own, as stages."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from fairhold.aggregators import RULES, bucketing
from fairhold.aggregators.core.chain import PER_ROUND, Link, find_rule
from fairhold.aggregators.core.rule import tolerable, whole
from fairhold.arrays import Floats
from fairhold.errors import InputError, unknown
from fairhold.federation.messages import Fields
from fairhold.federation.method import Findings
from fairhold.federation.server import Server
from fairhold.methods.pipeline.census import Census
from fairhold.methods.pipeline.stage import Form, Round, Stage
from fairhold.methods.pipeline.updates import Updates

_DROP_F = {"multi-krum", "mda", "smea", "monna", "dnc"}
_WEIGH = {"rfa", "caf", "foolsgold"}
"""With `_DROP_F`, the rules that return a mean of whole updates, so that a stage can follow."""


def rule_stage(name: str, function: Any, options: dict[str, Any], followed: bool) -> Stage:
    """The stage for a built-in rule, or for a user's function if there is one."""
    rule = find_rule(("mean" if name == "fedavg" else name) if function is None else function)
    for option in options.keys() - (known := rule.options - PER_ROUND - {"f", "start"}):
        raise unknown(f"option of {name}", option, sorted(known))
    try:  # a flag gives every value as text; a user's function may want it so
        options = msgspec.convert(options, dict[str, int | float | bool], strict=False)
    except msgspec.ValidationError as error:
        if function is None:
            raise InputError(f"An option of {name} is not valid: {error}") from None
    return RuleStage(Link(rule, options), selects=followed and name in _DROP_F | _WEIGH)


@dataclass
class RuleStage(Stage):
    """A link of a chain of rules, with the state that its rule is defined to keep."""

    link: Link
    selects: bool
    """Whether it passes on the updates that it would have averaged, for a stage that follows."""

    takes_gradients = True

    def __post_init__(self) -> None:
        self.rule = rule = self.link.rule
        self.robust, self.unfinished = rule.name != "mean", rule.mixes
        self.needs = Form.CLIENTS if rule.options & {"history", "own"} else Form.MIXTURES
        if not self.selects and not rule.mixes:
            self.leaves = Form.ONE
        elif rule is bucketing:
            self.leaves = Form.MIXTURES
        self._drops_f = self.selects and rule.name in _DROP_F

    def least_clients(self, f: int, passed_on: int) -> int:
        return self.link.least_clients(f, passed_on + f * self._drops_f)

    def check(self, n: int, f: int) -> int:
        return self.link.check(n, f) - f * self._drops_f

    def start(self, server: Server, census: Census) -> Fields:
        size = server.setup.model.size
        shapes = {"previous": (size,), "history": (len(server.names), size)}
        return {name: np.zeros(shapes[name]) for name in self.rule.options & shapes.keys()}

    def apply(self, updates: Updates, now: Round, memory: Fields) -> Updates:
        values: dict[str, Any] = {}
        if "seed" in self.rule.options:
            values["seed"] = int(now.server.random(self.rule.name).integers(2**62))
        if "own" in self.rule.options:  # the trusted client's row, or its successor's if silent
            own = whole("own", self.link.options.get("own", 0), 0, len(now.server.names) - 1)
            values["own"] = int(np.searchsorted(updates.senders, own)) % len(updates)
        if "history" in memory:
            memory["history"][updates.senders] += updates.vectors
            values["history"] = memory["history"][updates.senders]
        if "previous" in memory:
            values["previous"] = memory["previous"]
        result = self.run(updates, now.server.tolerate, values)
        if "previous" in memory:
            memory["previous"] = result.mean()
        return result

    def rehearse(self, updates: Updates, f: int) -> Updates:
        return self.run(updates, f, {})

    def finish(self, server: Server, parameters: Floats, memory: Fields) -> Findings:
        if self.rule in RULES.values():
            return Findings()
        note = f"Unless {self.rule.name} reports influence, its inputs are shown to count equally."
        return Findings(notes=(note,))

    def run(self, updates: Updates, f: int, values: dict[str, Any]) -> Updates:
        """Call the rule with the largest f that the vectors left to it allow."""
        if len(updates) < self.rule.least_clients(0):
            return updates
        f = tolerable(self.rule.least_clients, f, len(updates), dropped=f)
        given = self.link.arguments(f, {"weights": updates.weights}) | values
        result, influence, _ = self.rule.explain(updates.vectors, **given)
        influence = np.ones(len(updates)) if influence is None else influence
        if self.selects:
            return updates.weigh(influence * (1 if "weights" in given else updates.weights))
        return (updates.mix if self.rule.mixes else updates.merge)(result, influence)
