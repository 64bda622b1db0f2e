"""Strata, and the groups that they make up. Only this module knows how strata are numbered."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from fairhold.arrays import Array, Floats, Ints
from fairhold.errors import InputError
from fairhold.settings import Metric

_LABELS_COMPARED: dict[Metric, tuple[tuple[int, ...], ...]] = {
    "spd": ((0, 1),),
    "equal-opportunity": ((1,),),
    "equalized-odds": ((1,), (0,)),
}


CLASSES = 2
Index = TypeVar("Index", int, Ints)


def stratum_of(combination: Index, label: Index | int) -> Index:
    """The stratum of a combination of groups and a label."""
    return CLASSES * combination + label


def label_of(stratum: Index) -> Index:
    """A stratum's label."""
    return stratum % CLASSES


def combination_of(stratum: Index) -> Index:
    """A stratum's combination of groups."""
    return stratum // CLASSES


def relabelled(stratum: Ints, label: Ints | int) -> Ints:
    """The stratum of the same groups with another label."""
    return stratum_of(combination_of(stratum), label)


def by_label(values: Array) -> Array:
    """Split a last axis of strata into two: combinations × labels."""
    return values.reshape(*values.shape[:-1], values.shape[-1] // CLASSES, CLASSES)


@dataclass(frozen=True)
class Attribute:
    """One way to divide people into groups, named by its SPEC."""

    name: str
    groups: tuple[str, ...]
    group_of_stratum: Ints
    """Each stratum's index in `groups`, or -1 where the value is missing."""

    @cached_property
    def members(self) -> Floats:
        """Groups × strata: 1 where the stratum belongs to the group."""
        return np.equal.outer(np.arange(len(self.groups)), self.group_of_stratum).astype(float)

    def comparisons(self, *metrics: Metric) -> list[Floats]:
        """For each rate that the metrics compare, the strata that it is taken over, by group."""
        labels = label_of(np.arange(len(self.group_of_stratum)))
        compared = dict.fromkeys(kept for metric in metrics for kept in _LABELS_COMPARED[metric])
        return [self.members * np.isin(labels, kept) for kept in compared]


@dataclass(frozen=True)
class Strata:
    """Every combination of sensitive values and label. With no attribute, the labels alone."""

    attributes: tuple[Attribute, ...]

    def __len__(self) -> int:
        return len(self.attributes[0].group_of_stratum) if self.attributes else CLASSES

    @property
    def required(self) -> tuple[Attribute, ...]:
        """The attributes, for a method or an attack that means nothing without any."""
        if not self.attributes:
            raise InputError("This method or attack works on groups. Name them with --sensitive.")
        return self.attributes

    @cached_property
    def labels(self) -> Ints:
        """Each stratum's label."""
        return label_of(np.arange(len(self)))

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
        return ", ".join([*groups, "positive label" if label_of(stratum) else "negative label"])
