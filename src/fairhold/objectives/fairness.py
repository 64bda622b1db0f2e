"""The fairness target, as constraints that are linear in the groups' rates."""

from dataclasses import dataclass

from fairhold.arrays import Floats
from fairhold.objectives.strata import BINARY, Attribute, Strata
from fairhold.settings import TrainingSettings


@dataclass(frozen=True)
class Constraint:
    """high · rate(a) - low · rate(b) <= limit, for every two groups a and b of an attribute."""

    attribute: Attribute
    members: Floats
    """Groups × entries: 1 where a group's rate of yeses is taken over the entry."""
    limit: float
    high: float = 1.0
    low: float = 1.0
    favourable: int | None = None
    """For a floor on a ratio, the answer whose rates are compared. For a gap, `None`."""

    @classmethod
    def on_ratio(cls, attribute: Attribute, least: float, favourable: int) -> "Constraint":
        """Each group gets the favourable answer at least `least` times as often as any other."""
        if favourable or attribute.classes > BINARY:
            return cls(attribute, attribute.entries_of(favourable), 0.0, least, 1.0, favourable)
        return cls(attribute, attribute.members, 1 - least, 1.0, least, favourable)

    @property
    def needs_labels(self) -> bool:
        """Whether the rates are taken within a label."""
        strata = Strata((self.attribute,), self.attribute.classes)
        by_labels = strata.by_label(strata.by_answer(self.members).sum(axis=-1))
        return bool((by_labels != by_labels[..., :1]).any())


def constraints(strata: Strata, settings: TrainingSettings, favourable: int) -> list[Constraint]:
    """A constraint for each attribute and each rate that the settings compare."""
    gaps = [
        Constraint(attribute, members, settings.max_gap)
        for attribute in strata.attributes
        for members in attribute.comparisons(*settings.metrics)
    ]
    if not (least := settings.min_ratio):
        return gaps
    return gaps + [Constraint.on_ratio(each, least, favourable) for each in strata.attributes]
