"""What an audit asks of every site, and the form that an answer must have."""

import math
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from fairhold.arrays import Floats
from fairhold.federation.messages import Field, Fields, Role
from fairhold.objectives.strata import counted_answers
from fairhold.schema.groups import Combination
from fairhold.settings import Settings
from fairhold.tables.limits import MAX_CLASSES, MAX_STRATA

Finite = Annotated[float, Meta(ge=-1e100, le=1e100)]

_TAIL = np.arange(1, 30)
_CHANCES = np.unique([*_TAIL, *range(10, 1000, 10), *(1000 - _TAIL)]) / 1000
"""Hundredths, and thousandths near 0 and 1, where the scores of a rare outcome crowd."""
_MOST_STEPS = 150


class Scorer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A model under audit: a saved one, or a column of its scores or decisions."""

    name: str
    saved: bool = False
    threshold: Finite | None = 0.5
    """The answer is yes from this score up. With `None` the answers are given, with no score."""
    span: tuple[Finite, Finite] = (0.0, 1.0)
    """The scores that the histogram covers. Any beyond them fall in its end bins."""

    @property
    def decision(self) -> int | None:
        """The threshold's place among `thresholds`."""
        return None if self.threshold is None else int(self.thresholds.searchsorted(self.threshold))

    @property
    def states_chances(self) -> bool:
        """Whether scores can be read as chances."""
        return self.span == (0, 1)

    @property
    def thresholds(self) -> Floats:
        """The edges of the histogram's bins: round numbers, and the threshold itself."""
        if self.threshold is None:
            return np.empty(0)
        return np.asarray(np.union1d(self._round_numbers(), [self.threshold]))

    def _round_numbers(self) -> Floats:
        if self.states_chances:
            return np.asarray(_CHANCES)
        low, high = self.span
        rough = (high - low) / _MOST_STEPS or 1.0
        digits = 1 - math.floor(math.log10(rough))
        step = next(each for each in (10, 20, 50, 100) if each / 10**digits >= rough)
        first, last = (round(end * 10**digits / step) for end in self.span)
        return np.array([each * step / 10**digits for each in range(first, last + 1)])


class Question(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The same for every site. With no `settings.label`, no label is read."""

    settings: Settings
    scorers: Annotated[tuple[Scorer, ...], Meta(min_length=1, max_length=2)]
    """The model under audit, and perhaps one to compare it with."""
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_CLASSES)] = ("0", "1")
    """What each answer is called. Of two, the no is first."""
    favourable: int | None = 1
    """The answer that people want. Of more than two classes, none need be."""

    @property
    def most_combinations(self) -> int:
        """The combinations of groups that the limit on strata allows."""
        return MAX_STRATA // len(self.classes)

    def form(self, combinations: int, features: int) -> dict[str, Field]:
        """The arrays of a site with so many combinations of groups.

        `features` is the number of parameters of a linear model on a saved model's features.
        """
        strata = len(self.classes) * combinations
        entries = strata * len(counted_answers(len(self.classes)))
        weighted = bool(self.settings.weight)

        def sums(role: Role, *shape: int) -> Field:
            length = entries if role is Role.POSITIVES else strata
            return Field((length, *shape), Role.OTHER if weighted else role, low=0)

        form = {}
        for part in ("", "unlabelled_"):
            form[f"{part}rows"] = Field((strata,), Role.ROWS, low=0)
            if weighted:
                form |= {f"{part}weight": sums(Role.ROWS), f"{part}squares": sums(Role.ROWS)}
            form[f"{part}positives"] = sums(Role.POSITIVES)
            form[f"{part}above"] = sums(Role.OTHER, len(self.scorers[0].thresholds))
        if len(self.scorers) > 1:
            form["second_positives"] = form["both_positives"] = sums(Role.POSITIVES)
            form["unlabelled_second_positives"] = sums(Role.POSITIVES)
            form["second_above"] = sums(Role.OTHER, len(self.scorers[1].thresholds))
        if features:
            form["features"] = Field((strata, features))
        return form


class Answer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A site's sums by stratum or entry. It names its own groups, so none need be agreed first."""

    combinations: list[Combination]
    fields: Fields
    hidden: Annotated[int, Meta(ge=0, le=10**9)] = 0
    """The most rows that a stratum which it reports as empty, or leaves out, may hold."""
    omitted: Annotated[int, Meta(ge=0, le=10**9)] = 0
    """The most rows that the figures of any other stratum may leave out."""
