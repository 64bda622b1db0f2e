"""What a run established: the contents of `result.json`."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from fairhold.settings import Settings

Verdict = Literal["certified", "unverified", "missed"]
Interval = tuple[float, float]


class Rate(msgspec.Struct, frozen=True):
    """A share of rows with its 95% interval. With no rows it is undefined."""

    count: int
    rows: int
    value: float | None
    interval: Interval | None


class GroupRates(msgspec.Struct, frozen=True):
    """How the model treats one group."""

    group: str
    positive_rate: Rate
    true_positive_rate: Rate
    false_positive_rate: Rate
    accuracy: Rate


class AttributeRates(msgspec.Struct, frozen=True):
    """Every metric of one sensitive attribute. `None` is undefined, which is not 0."""

    groups: list[GroupRates]
    gaps: dict[str, float | None]
    """By metric."""
    intervals: dict[str, Interval | None]
    """By metric: a 95% interval for the gap on unseen rows."""
    disparate_impact: float | None
    """The lowest group's positive rate over the highest's."""


class Evaluation(msgspec.Struct, frozen=True):
    """A model's accuracy and fairness on some rows."""

    accuracy: Rate
    majority_accuracy: float | None
    attributes: dict[str, AttributeRates]

    def gaps(self, metrics: Iterable[str]) -> dict[str, float | None]:
        """Each attribute's largest gap in these metrics. It is undefined if any of them is."""
        compared = {name: [each.gaps[m] for m in metrics] for name, each in self.attributes.items()}
        return {
            name: None if None in gaps else max(gap or 0.0 for gap in gaps)
            for name, gaps in compared.items()
        }


class ClientRecord(msgspec.Struct, frozen=True):
    """One client's part in the model."""

    name: str
    rows: int
    attacker: bool
    excluded: bool
    reason: str | None
    """The evidence for an exclusion, or what is known against a client that was kept."""
    influence: float
    """Its share of the weight in the model."""
    positive_labels: int
    groups: dict[str, dict[str, int]]
    """By attribute and group, the rows that it enrolled."""
    representation: dict[str, dict[str, float]]
    """By attribute and group, its share of all enrolled rows of that group."""


class Progress(msgspec.Struct, frozen=True):
    """The kept clients' reports in one round."""

    round: int
    accuracy: float | None
    gap: float | None
    bound: float


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """The figures of a finished run, and all that it takes to repeat it."""

    accuracy: float | None
    auc: float | None = None
    recall: float | None = None
    precision: float | None = None
    positive_rate: float | None = None
    gaps: dict[str, float | None]
    evaluated_on: Literal["held-out", "training"]
    """The rows behind `accuracy`, `gaps` and `evaluation`."""
    estimate: float | None
    """The largest gap on the kept clients' training rows, if their reports are true."""
    bound: float
    """The most that any gap can be on the honest clients' training rows, whichever clients lie."""
    new_bound: float | None = None
    """The same for new people, with 95% confidence. `None` where nothing shows it."""
    ratio_bound: float | None = None
    new_ratio_bound: float | None = None
    """With `min_ratio`: the least that the ratio can be, on those rows and for new people."""
    conditional_bound: float | None = None
    """Only in results of format 1: the bound if also no two honest clients were in conflict."""
    small_groups: dict[str, list[str]] = {}
    """By attribute, the groups with too few rows to be in the verdict."""
    rests_on: list[str] = []
    """The clients whose reports were too extreme to cover in full. The target holds if they lie."""
    verdict: Verdict
    rounds: int
    tolerate: int
    clients: list[ClientRecord]
    evaluation: Evaluation
    training: Evaluation
    """The same figures on the training rows of the same clients."""
    history: list[Progress]
    attack_success: float | None = None
    unconstrained_accuracy: float | None = None
    """The accuracy of the same run with no target."""
    trusting_accuracy: float | None = None
    """The accuracy of the same run with no client doubted."""
    details: dict[str, Any] = {}
    notes: list[str] = []
    settings: Settings
    versions: dict[str, str] = {}
    data_hashes: dict[str, str] = {}
