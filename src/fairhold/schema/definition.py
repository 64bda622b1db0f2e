"""How a table's rows become features and strata. It is saved with the model."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np
import polars as pl
from msgspec import Meta

from fairhold.arrays import Floats
from fairhold.objectives.strata import Attribute, Strata
from fairhold.schema.groups import Combination, combination_key, parse_spec
from fairhold.schema.images import ImageFormat
from fairhold.tables.cells import Columns
from fairhold.tables.codes import Codes
from fairhold.tables.spelling import fold, natural

VERSION = 2
CLIP = 20.0

Share = Annotated[float, Meta(ge=0, le=1)]


class Quantity(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A column of numbers. Its feature is (value - centre) / scale, or 0 where it is missing."""

    name: str
    centre: Annotated[float, Meta(ge=-1e100, le=1e100)] = 0.0
    scale: Annotated[float, Meta(ge=1e-100, le=1e101)] = 1.0
    clip: Annotated[float, Meta(gt=0, le=1e30)] = CLIP
    """The feature is kept within ± this."""
    indicator: bool = False
    """Whether a second feature is 1 where the value is missing."""
    missing_share: Share = 0.0
    date: bool = False
    """Whether the values are dates, counted in days since 1970."""


class Category(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """A column of categories: a feature for each value, then a spare one for all else."""

    name: str
    values: tuple[str, ...]
    shares: tuple[Share, ...] = ()
    """Each value's share of the rows, if it is known."""

    @cached_property
    def slots(self) -> dict[str, int]:
        """Each value's position, by its folded spelling."""
        return {fold(value): slot for slot, value in enumerate(self.values)}

    @cached_property
    def codes(self) -> Codes:
        """Finds a value that has gained or lost padding."""
        return Codes(self.slots)


class Schema(msgspec.Struct, frozen=True, kw_only=True, dict=True, forbid_unknown_fields=True):
    """The features are the quantities, then their indicators, then each category's slots."""

    version: int = VERSION
    label: str
    positive: str | None = None
    """The label's positive value or range. Without one, it is 1, true or yes."""
    multiclass: bool = False
    """Whether each value of the label is a class, and none is the positive one."""
    classes: Annotated[tuple[str, ...], Meta(min_length=2)] = ("0", "1")
    """What each prediction is called. Of two, the negative one is first."""
    sensitive: tuple[str, ...]
    combinations: tuple[Combination, ...]
    """Each makes a stratum with each label."""
    unconfirmed: tuple[Combination, ...] = ()
    """The combinations that so few clients named that they may be invented."""
    intersections: bool = False
    overflow: bool = False
    """Whether a client named more groups than it may. Its rows in those count as in no group."""
    quantities: tuple[Quantity, ...] = ()
    categories: tuple[Category, ...] = ()
    image: ImageFormat | None = None
    """If the features are pixels, in place of columns."""
    missing: tuple[str, ...] = ()
    """The codes for a missing value, each as `[COL=]VALUE`."""
    by_value: bool = False
    """Whether a category that reads as a number goes by that number: $1,000 as 1000."""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.version == 1:  # It named categories after they had been read as numbers.
            msgspec.structs.force_setattr(self, "by_value", True)
            msgspec.structs.force_setattr(self, "version", VERSION)

    def read(self, frame: pl.DataFrame, origin: str = "the table") -> Columns:
        """A table's columns, with the missing values blanked."""
        groups = (parse_spec(spec)[0] for spec in self.sensitive)
        coded = (self.label, *groups, *(each.name for each in self.categories))
        return Columns(frame, origin, self.missing, coded)

    def known_key(self, combination: Combination) -> tuple[str, ...]:
        """The key in `combination_index` that a table's combination would have."""
        return tuple(map(Codes.find, self._group_codes, combination_key(combination)))

    @cached_property
    def _group_codes(self) -> list[Codes]:
        places = range(len(self.sensitive))
        return [Codes(key[place] for key in self.combination_index) for place in places]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that the features are made from."""
        return (*(each.name for each in self.quantities), *(each.name for each in self.categories))

    @cached_property
    def dense_width(self) -> int:
        """The number of features that are not one-hot."""
        if self.image:
            return self.image.width
        return len(self.quantities) + sum(each.indicator for each in self.quantities)

    @cached_property
    def width(self) -> int:
        """The number of features."""
        return self.dense_width + sum(len(each.values) + 1 for each in self.categories)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """A name for each feature, in order."""
        names = [each.name for each in self.quantities]
        names += [f"{each.name} (missing)" for each in self.quantities if each.indicator]
        for each in self.categories:
            names += [*(f"{each.name}={value}" for value in each.values), f"{each.name} (other)"]
        return tuple(names)

    @cached_property
    def frequencies(self) -> Floats:
        """Each feature's estimated share of rows in which it is set: 1 for a quantity."""
        shares = [1.0] * (self.width if self.image else len(self.quantities))
        shares += [each.missing_share for each in self.quantities if each.indicator]
        for each in self.categories:
            known = each.shares or [1 / len(each.values)] * len(each.values)
            shares += [*known, max(0.0, 1 - sum(known))]
        return np.array(shares)

    @cached_property
    def combination_index(self) -> dict[tuple[str, ...], int]:
        """Each combination's position, by its folded spelling."""
        return {combination_key(each): index for index, each in enumerate(self.combinations)}

    @cached_property
    def strata(self) -> Strata:
        """The strata, with an attribute for each SPEC and perhaps one for their intersection."""
        classes = len(self.classes)
        attributes = [
            _attribute(spec, [each[index : index + 1] for each in self.combinations], classes)
            for index, spec in enumerate(self.sensitive)
        ]
        if self.intersections and len(self.sensitive) > 1:
            attributes.append(_attribute(" & ".join(self.sensitive), self.combinations, classes))
        return Strata(tuple(attributes), classes, self.classes)


def in_order(combinations: Iterable[Combination], specs: Iterable[str]) -> tuple[Combination, ...]:
    """Sort by group: a selected value or range first, and missing values last."""
    selections = [fold(parse_spec(spec)[1] or "") for spec in specs]

    def rank(combination: Combination) -> list[tuple[bool, bool, tuple[bool, float, str]]]:
        keys = zip(combination_key(combination), selections, strict=True)
        return [(not key, key != selected, natural(key)) for key, selected in keys]

    return tuple(sorted(combinations, key=rank))


def _attribute(name: str, combinations: Iterable[Combination], classes: int) -> Attribute:
    groups: dict[Combination, int] = {}
    group = [-1 if None in each else groups.setdefault(each, len(groups)) for each in combinations]
    names = tuple(" & ".join(map(str, each)) for each in groups)
    return Attribute(name, names, np.repeat(group, classes), classes)
