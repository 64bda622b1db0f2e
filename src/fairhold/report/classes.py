"""How well a model tells more than two classes apart."""

from collections.abc import Collection

from fairhold.report.table import NONE, Table, rate_cell
from fairhold.report.wording import percent
from fairhold.result import Evaluation, Rate


def recalls(evaluation: Evaluation) -> dict[str, float]:
    """The recall of each class that has one."""
    return {
        name: each.recall.value
        for name, each in evaluation.by_class.items()
        if each.recall and each.recall.value is not None
    }


def scarce(evaluation: Evaluation, name: str, groups: Collection[str], least: int) -> list[str]:
    """The classes of which one of these groups of an attribute has fewer rows than `least`."""
    return [
        answer
        for answer, own in evaluation.by_class.items()
        if any(
            each.group in groups and each.true_positive_rate.rows < least
            for each in own.attributes[name].groups
        )
    ]


def performance(evaluation: Evaluation) -> Table:
    """How many have each class and how many get it, and how often that is right."""
    labelled = bool(evaluation.accuracy.rows)
    rows = [
        [
            name,
            *[_share(each.label_rate)] * labelled,
            percent(each.positive_rate.value) if each.positive_rate else NONE,
            *map(rate_cell, (each.recall, each.precision) * labelled),
        ]
        for name, each in evaluation.by_class.items()
    ]
    return Table(
        ["Class", *["Have it"] * labelled, "Get it", *["Recall", "Precision"] * labelled], rows
    )


def confusion(evaluation: Evaluation) -> Table:
    """For each true class, the share of its rows that gets each answer."""
    return Table(
        ["True class", *evaluation.by_class],
        [[name, *map("{:.0%}".format, shares)] for name, shares in evaluation.confusion.items()],
    )


def _share(rate: Rate | None) -> str:
    """Not 0, since the rows of a rare class may have been counted with another."""
    return percent(rate.value) if rate and rate.value else NONE
