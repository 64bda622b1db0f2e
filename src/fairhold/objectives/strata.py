"""Strata, and the groups that they make up. Only this module knows how strata are numbered.

Predictions are counted in *entries*: one for each stratum and each counted answer, stratum by
stratum. Of two classes only the positive answer is counted, so the entries are the strata.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from fairhold.arrays import Array, Bools, Floats, Ints
from fairhold.errors import InputError
from fairhold.settings import Metric

BINARY = 2
"""The number of classes of a yes-or-no label."""

_LABELS_COMPARED: dict[Metric, tuple[tuple[bool, ...], ...]] = {
    "spd": ((False, True),),
    "equal-opportunity": ((True,),),
    "equalized-odds": ((True,), (False,)),
}
"""An answer's rate is taken over the rows for which it is right, wrong, or either."""

Index = TypeVar("Index", int, Ints)


def stratum_of(combination: Index, label: Index | int, classes: int) -> Index:
    """The stratum of a combination of groups and a label."""
    return classes * combination + label


def label_of(stratum: Index, classes: int) -> Index:
    """A stratum's label."""
    return stratum % classes


def combination_of(stratum: Index, classes: int) -> Index:
    """A stratum's combination of groups."""
    return stratum // classes


def relabelled(stratum: Ints, label: Ints | int, classes: int) -> Ints:
    """The stratum of the same groups with another label."""
    return stratum_of(combination_of(stratum, classes), label, classes)


def by_label(values: Array, classes: int) -> Array:
    """Split a last axis of strata into two: combinations × labels."""
    return values.reshape(*values.shape[:-1], values.shape[-1] // classes, classes)


def counted_answers(classes: int) -> range:
    """The classes whose predictions are counted, and for each of which a model has a logit."""
    return range(1, 2) if classes == BINARY else range(classes)


def _right(strata: int, classes: int) -> Bools:
    return np.equal.outer(label_of(np.arange(strata), classes), counted_answers(classes))


@dataclass(frozen=True)
class Attribute:
    """One way to divide people into groups, named by its SPEC."""

    name: str
    groups: tuple[str, ...]
    group_of_stratum: Ints
    """Each stratum's index in `groups`, or -1 where the value is missing."""
    classes: int = BINARY

    @cached_property
    def members(self) -> Floats:
        """Groups × strata: 1 where the stratum belongs to the group."""
        return np.equal.outer(np.arange(len(self.groups)), self.group_of_stratum).astype(float)

    def comparisons(self, *metrics: Metric) -> list[Floats]:
        """For each rate that the metrics compare, the entries that it is taken over, by group."""
        compared = dict.fromkeys(kept for metric in metrics for kept in _LABELS_COMPARED[metric])
        answers = counted_answers(self.classes)
        return [self.entries_of(answer, kept) for kept in compared for answer in answers]

    def entries_of(self, answer: int, right: tuple[bool, ...] = (False, True)) -> Floats:
        """Groups × entries: 1 where an entry counts this answer to the group's rows."""
        chosen = np.isin(_right(len(self.group_of_stratum), self.classes), right)
        chosen &= np.equal(counted_answers(self.classes), answer)
        return (self.members[..., None] * chosen).reshape(len(self.groups), chosen.size)


@dataclass(frozen=True)
class Strata:
    """Every combination of sensitive values and label. With no attribute, the labels alone."""

    attributes: tuple[Attribute, ...]
    classes: int = BINARY
    names: tuple[str, ...] = ()
    """Each class's name. Without them, a class goes by its index."""

    def __len__(self) -> int:
        return len(self.attributes[0].group_of_stratum) if self.attributes else self.classes

    @property
    def required(self) -> tuple[Attribute, ...]:
        """The attributes, for a method or an attack that means nothing without any."""
        if not self.attributes:
            raise InputError("This method or attack works on groups. Name them with --sensitive.")
        return self.attributes

    def require_binary(self, subject: str) -> None:
        """Refuse more than two classes, for something that is defined only for two."""
        if self.classes > BINARY:
            raise InputError(
                f"{subject} is defined only for two classes, and the label has {self.classes}."
            )

    @cached_property
    def labels(self) -> Ints:
        """Each stratum's label."""
        return label_of(np.arange(len(self)), self.classes)

    def by_label(self, values: Array) -> Array:
        """Split a last axis of strata into two: combinations × labels."""
        return by_label(values, self.classes)

    @property
    def answers(self) -> range:
        """The classes whose predictions are counted."""
        return counted_answers(self.classes)

    @property
    def entries(self) -> int:
        """The number of entries."""
        return len(self) * len(self.answers)

    @cached_property
    def right(self) -> Floats:
        """Strata × counted answers: 1 where the answer is the stratum's label."""
        return _right(len(self), self.classes).astype(float)

    def per_entry(self, values: Array) -> Array:
        """Repeat each stratum's value, along the last axis, for each of its entries."""
        return values if self.classes == BINARY else np.repeat(values, self.classes, axis=-1)

    def by_answer(self, values: Array) -> Array:
        """Split a last axis of entries into two: strata × counted answers."""
        return values.reshape(*values.shape[:-1], len(self), len(self.answers))

    def against_rest(self, values: Floats) -> Floats:
        """Sum a last axis of entries as if each counted answer's class were the positive one of
        two. The result ends in two axes: counted answers × strata of two classes."""
        sides = (self.by_answer(values) * each for each in (1 - self.right, self.right))
        both = np.stack([self.by_label(each.mT).sum(axis=-1) for each in sides], axis=-1)
        return both.reshape(*both.shape[:-2], -1)

    def comparisons(self, *metrics: Metric) -> list[Floats]:
        """The comparisons of every attribute, of which there must be one."""
        return [each for attribute in self.required for each in attribute.comparisons(*metrics)]

    def describe(self, stratum: int) -> str:
        """The stratum in words, such as "Female, positive label"."""
        groups = [
            attribute.groups[group]
            for attribute in self.attributes
            if (group := attribute.group_of_stratum[stratum]) >= 0
        ]
        label = self.labels[stratum]
        if self.classes > BINARY:
            return ", ".join([*groups, f"class {self.names[label] if self.names else label}"])
        return ", ".join([*groups, "positive label" if label else "negative label"])
