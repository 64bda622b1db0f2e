"""Where things go in a chart. `templates/charts.html` draws them, as inline SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from fairhold.result import Assessment, AttributeRates, Result

Point = tuple[float, float]
COLOURS = 8
"""The stylesheet's classes for groups."""


@dataclass(frozen=True)
class Axis:
    """A scale that starts and ends on round numbers."""

    title: str
    ticks: tuple[float, ...]

    @classmethod
    def covering(cls, title: str, values: Iterable[float], finest: float = 0.001) -> Self:
        """About five steps of 1, 2 or 5 times a power of ten, and none under `finest`."""
        low, high = min(values := list(values) or [0.0]), max(values)
        rough = max((high - low) / 6, finest)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough)
        first = math.floor(round(low / step, 9))
        last = max(math.ceil(round(high / step, 9)), first + 1)
        return cls(title, tuple(round(tick * step, 9) for tick in range(first, last + 1)))

    def place(self, value: float, start: float, end: float) -> float:
        """Where a value lies when the axis runs from `start` to `end`."""
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(start + share * (end - start), 1)


@dataclass(frozen=True)
class Line:
    """Points joined in order. `style` is a class of the stylesheet."""

    name: str
    style: str
    points: Sequence[Point]
    labels: Sequence[str] = ()


@dataclass(frozen=True)
class Chart:
    """Lines on two axes."""

    description: str
    x: Axis
    y: Axis
    lines: Sequence[Line]


def verdict_axis(result: Assessment) -> Axis:
    """The scale on which the estimate, the bounds and the target are set side by side."""
    ends = [result.estimate or 0, result.bound, result.new_bound or 0]
    return Axis.covering("Gap", [0, min(1.2 * result.settings.max_gap, 1), *ends])


def alternatives(result: Assessment) -> Chart | None:
    """The gap at each threshold, against accuracy or else against the share with a yes."""
    labelled = result.evaluation.accuracy.value is not None
    drawn = [
        (row.gap, 100 * ((row.accuracy or 0) if labelled else row.positive_rate))
        for row in result.thresholds
        if row.gap is not None
    ]
    rate = result.evaluation.accuracy if labelled else result.evaluation.positive_rate
    if not rate or rate.value is None:
        return None
    if labelled:  # Thresholds far worse than a constant answer would squash the others.
        floor = 100 * min(rate.value, result.evaluation.majority_accuracy or 0) - 5
        drawn = [point for point in drawn if point[1] >= floor] or drawn
    if not drawn:
        return None
    lines = [Line("The same scores at other thresholds", "bound", drawn)]
    covered = [each.covered.gaps for each in result.evaluation.attributes.values()]
    gap = _largest(gaps[metric] for gaps in covered for metric in result.settings.metrics)
    if gap is not None:
        lines.append(Line("In use", "estimate", [(gap, 100 * rate.value)], ["In use"]))
    points, target = [point for line in lines for point in line.points], result.settings.max_gap
    x = Axis.covering("Largest gap", [0, target % 1, *(gap for gap, _ in points)])
    y = Axis.covering("Accuracy, %" if labelled else "Yes, %", (y for _, y in points), finest=0.1)
    if target < 1:
        lines.append(Line("Target", "target", [(target, y.ticks[0]), (target, y.ticks[-1])]))
    return Chart("What other thresholds would give", x, y, lines)


def calibration(attribute: AttributeRates) -> Chart | None:
    """The outcome's rate against the stated chance, for as many groups as there are colours."""
    groups = [each for each in attribute.groups if each.scores and len(each.scores.calibration) > 1]
    groups = sorted(groups, key=lambda each: -each.rows)[:COLOURS]
    lines = [
        Line(each.group, f"group{index}", each.scores.calibration)
        for index, each in enumerate(groups)
        if each.scores
    ]
    if not lines:
        return None
    x, y = (Axis.covering(title, [0, 1]) for title in ("Stated chance", "Share with the outcome"))
    lines.append(Line("Calibrated", "target", [(0, 0), (1, 1)]))
    return Chart("Calibration by group", x, y, lines)


def history(result: Result) -> Chart:
    """The gap and its bound by round, against the target."""
    gaps = [(each.round, each.gap) for each in result.history if each.gap is not None]
    bounds = [(each.round, each.bound) for each in result.history]
    target = result.settings.max_gap
    x = Axis.covering("Round", [0, *(each.round for each in result.history)], finest=1)
    y = Axis.covering("Gap", [0, target, *(value for _, value in [*gaps, *bounds])])
    lines = [
        Line("Worst case", "bound", bounds),
        Line("Gap, as reported", "estimate", gaps),
        Line("Target", "target", [(x.ticks[0], target), (x.ticks[-1], target)]),
    ]
    return Chart("The gap and its worst case in each round", x, y, lines)


def tradeoff(results: Sequence[Result]) -> Chart:
    """Accuracy against the largest gap, with a point for each target."""
    drawn = [
        (gap, 100 * result.accuracy, f"{result.settings.max_gap:g}")
        for result in results
        if (gap := _largest(result.gaps.values())) is not None and result.accuracy is not None
    ]
    points = [(gap, accuracy) for gap, accuracy, _ in drawn]
    x = Axis.covering("Largest gap", [0, *(gap for gap, _ in points)])
    y = Axis.covering("Accuracy, %", (accuracy for _, accuracy in points), finest=0.1)
    line = Line("One model, labelled with its target", "estimate", points, [t for *_, t in drawn])
    return Chart("Accuracy against the largest gap", x, y, [line])


def _largest(gaps: Iterable[float | None]) -> float | None:
    """It is undefined if any of the gaps is."""
    values = list(gaps)
    return None if None in values else max(gap or 0.0 for gap in values)
