"""What a model reads, what each input adds to its score, and what it was kept from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from fairhold.models.linear import LinearModel
from fairhold.objectives.strata import BINARY
from fairhold.report.wording import CLASSES_EXPLAINED
from fairhold.schema.groups import parse_spec

if TYPE_CHECKING:
    import polars as pl

    from fairhold.models.explanation import Explanation
    from fairhold.schema.definition import Category, Quantity
    from fairhold.settings import Settings
    from fairhold.trained import TrainedModel

_POINTS, _NAMED_POINTS, _MOST_VALUES = 81, 5, 12


@dataclass(frozen=True)
class Input:
    """A column's contributions to the logit. In a neural network it has none of its own."""

    name: str
    weights: list[tuple[str, float]] = field(default_factory=list)
    """The contributions of some of its values, by name."""
    curve: list[float] = field(default_factory=list)
    """A quantity's contributions at even steps."""
    unlisted: int = 0
    answer: str | None = None
    """Of more than two classes, the one whose logit this is."""

    @property
    def reach(self) -> float:
        """How far the column can move the logit."""
        return float(np.ptp([weight for _, weight in self.weights] + self.curve))


def inputs(trained: TrainedModel) -> list[Input]:
    """Every column that the model reads, once for each of the classes that it moves most."""
    schema = trained.schema
    if schema.image:
        return [Input(f"Images of {schema.image} pixels")]
    if not isinstance(trained.model, LinearModel):
        return list(map(Input, schema.columns))
    if len(schema.classes) == BINARY:
        return _of_logit(trained.explanation)
    by_class = [
        [replace(each, answer=name) for each in _of_logit(explanation)]
        for name, explanation in trained.explanations.items()
    ]
    return [
        each
        for column in zip(*by_class, strict=True)
        for each in sorted(column, key=lambda each: -each.reach)[:CLASSES_EXPLAINED]
    ]


def _of_logit(explanation: Explanation) -> list[Input]:
    schema, shapes = explanation.schema, explanation.shapes()
    return [
        *(_quantity(each, shapes[each.name]) for each in schema.quantities),
        *(_category(each, shapes[each.name]) for each in schema.categories),
    ]


def unused(trained: TrainedModel, settings: Settings | None) -> dict[str, list[str]]:
    """The columns that were kept out of the model on purpose, by the reason."""
    reasons = {
        "Used only to measure fairness": [parse_spec(each)[0] for each in trained.schema.sensitive]
    }
    if settings:
        reasons["Dropped"] = list(settings.drop)
        roles = (settings.client_column, settings.weight)
        reasons["Used only to sort or weigh rows"] = [name for name in roles if name]
    return {reason: list(dict.fromkeys(names)) for reason, names in reasons.items() if names}


def _quantity(quantity: Quantity, shape: pl.DataFrame) -> Input:
    """Over four deviations. One whose mean is plainly positive starts no lower than 0."""
    values, terms = shape["value"].head(-1), shape["contribution"].to_list()
    zero = -quantity.centre / quantity.scale
    steps = np.linspace(0, 4, _POINTS) + (max(zero, -2) if zero < -0.05 else -2)
    wanted, known = quantity.centre + quantity.scale * steps, values.to_physical().to_numpy()
    nearest = np.abs(np.subtract.outer(wanted, known)).argmin(axis=1).tolist()
    digits = max(1 - int(np.floor(np.log10(quantity.scale))), 0)
    weights = {
        str(values[at]) if quantity.date else f"{values[at]:,.{digits}f}": terms[at]
        for at in nearest[:: (_POINTS - 1) // (_NAMED_POINTS - 1)]
    }
    if quantity.indicator:
        weights["missing"] = terms[-1]
    return Input(quantity.name, [*weights.items()], np.interp(wanted, known, terms[:-1]).tolist())


def _category(category: Category, shape: pl.DataFrame) -> Input:
    """The commonest values, from the one that counts most towards the answer."""
    *named, (_, other) = shape.rows()
    shares = category.shares or np.ones(len(named))
    shown = [named[at] for at in np.argsort(np.negative(shares), kind="stable")[:_MOST_VALUES]]
    weights = [*sorted(shown, key=lambda each: -each[1]), ("any other", other)]
    return Input(category.name, weights, unlisted=len(named) - len(shown))
