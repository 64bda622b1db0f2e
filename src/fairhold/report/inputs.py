"""What each input does to a model's score, found by varying it alone."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from fairhold.schema.features import Features
from fairhold.schema.groups import parse_spec

if TYPE_CHECKING:
    from fairhold.arrays import Floats
    from fairhold.schema.definition import Category, Quantity
    from fairhold.settings import Settings
    from fairhold.trained import TrainedModel

_MOST_VALUES = 12


@dataclass(frozen=True)
class Input:
    """A column's effects on the logit, against a person who is typical in every column."""

    name: str
    effects: list[float]
    """Along a quantity's range. A category has none."""
    weights: list[tuple[str, float]]
    """The effects of some of its values, by name."""
    unlisted: int
    importance: float
    """The standard deviation of its effect, roughly."""


def inputs(trained: TrainedModel) -> list[Input]:
    """Every column that the model reads, the most important first."""
    schema = trained.schema
    starts = np.cumsum([schema.dense_width, *(len(each.values) + 1 for each in schema.categories)])
    commonest = [np.argmax(each.shares or [1]) for each in schema.categories]
    typical = (starts[:-1] + commonest).astype(np.int32)

    def effects(values: Floats, column: int, dense: bool) -> Floats:
        rows = len(values) + 1
        features = Features(
            np.zeros((rows, schema.dense_width), np.float32),
            np.tile(typical, (rows, 1)),
            schema.width,
        )
        (features.dense if dense else features.codes)[1:, column] = values
        logits = trained.model.logits(trained.parameters, features).astype(float)
        return np.asarray(logits[1:] - logits[0])

    found, indicators = [], iter(range(len(schema.quantities), schema.dense_width))
    for column, quantity in enumerate(schema.quantities):
        missing = effects(np.ones(1), next(indicators), True).tolist() if quantity.indicator else []
        steps = _steps(quantity)
        found.append(_quantity(quantity, steps, effects(steps, column, True), missing))
    for column, category in enumerate(schema.categories):
        slots = np.arange(starts[column], starts[column + 1], dtype=float)
        shares = schema.frequencies[starts[column] : starts[column + 1]]
        found.append(_category(category, effects(slots, column, False), shares))
    return sorted(found, key=lambda each: -each.importance)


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


def _steps(quantity: Quantity) -> Floats:
    """Where a quantity is tried, in deviations from its centre: over four of them.

    One whose mean is plainly positive starts no lower than 0, as most have no negative values.
    """
    zero = -quantity.centre / quantity.scale
    return np.linspace(0, 4, 81) + (max(zero, -2) if zero < -0.05 else -2)


def _quantity(quantity: Quantity, steps: Floats, effects: Floats, missing: list[float]) -> Input:
    def name(step: float) -> str:
        value = quantity.centre + quantity.scale * step
        value *= abs(value) > 1e-9 * quantity.scale
        if quantity.date:
            day = date(1970, 1, 1).toordinal() + value
            return date.fromordinal(int(np.clip(day, 1, date.max.toordinal()))).isoformat()
        return (
            f"{value:,.0f}"
            if quantity.scale >= 10
            else f"{value:.3g}"
            if abs(value) < 100
            else f"{value:.6g}"
        )

    shown = np.linspace(0, len(steps) - 1, 5).round().astype(int)
    weights = dict(zip(map(name, steps[shown].tolist()), effects[shown].tolist(), strict=True))
    weights |= dict(zip(["missing"], missing, strict=False))
    return Input(
        quantity.name,
        effects.tolist(),
        [*weights.items()],
        0,
        _deviation(effects, np.exp(-(steps**2) / 2)),
    )


def _category(category: Category, effects: Floats, shares: Floats) -> Input:
    names = [*category.values, "any other"]
    shown = np.argsort(-shares, kind="stable")[:_MOST_VALUES]
    weights = [(names[at], float(effects[at])) for at in shown[np.argsort(-effects[shown])]]
    return Input(category.name, [], weights, len(names) - len(shown), _deviation(effects, shares))


def _deviation(effects: Floats, shares: Floats) -> float:
    mean = np.average(effects, weights=shares)
    return float(np.sqrt(np.average((effects - mean) ** 2, weights=shares)))
