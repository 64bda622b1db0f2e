"""What a run or an audit established: the contents of `result.json` and of `audit --json`."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from fairhold.settings import Settings

Verdict = Literal["certified", "unverified", "missed", "unmeasured"]
"""A run with no sensitive attribute is "unmeasured": it has no gaps, and its bound is 1."""
Interval = tuple[float, float]

TARGET_SETTINGS = ("metric", "max_gap", "min_ratio", "favourable", "min_group")
AUDIT_SETTINGS = (
    *("data", "label", "positive", "sensitive", "intersections", "weight", "missing", "encoding"),
    *("client_column", "tolerate", "trust", *TARGET_SETTINGS),
)
"""The settings that an audit takes."""


class Rate(msgspec.Struct, frozen=True):
    """A share of rows with its 95% interval. With no rows it is undefined.

    With row weights, `value` is a share of the weight, and `count` is that share of `rows`.
    """

    count: int
    rows: int
    value: float | None
    interval: Interval | None


class ScoreQuality(msgspec.Struct, frozen=True):
    """How well scores rank people and state their chances, from a histogram of the scores."""

    auc: float
    auc_error: float
    """The most that the histogram's bins can move `auc` from its exact value."""
    calibration_error: float | None
    """The mean of |mean score - label rate| over tenths of the scale, if scores are chances."""
    calibration: list[tuple[float, float]]
    """The mean score and the label rate in each tenth that has enough rows to show."""


class GroupRates(msgspec.Struct, frozen=True):
    """How the model treats one group. Of more than two classes, the rates of a yes are undefined
    here, and given for each class in `Evaluation.by_class`."""

    group: str
    positive_rate: Rate
    true_positive_rate: Rate
    false_positive_rate: Rate
    accuracy: Rate
    impact_ratio: float | None = None
    """Its rate of the favourable answer over the highest group's."""
    impact_interval: Interval | None = None
    scores: ScoreQuality | None = None

    @property
    def rows(self) -> int:
        """The group's rows, with or without labels."""
        return self.positive_rate.rows


class Gaps(msgspec.Struct, frozen=True):
    """How far apart some groups are, as in `AttributeRates`."""

    gaps: dict[str, float | None]
    intervals: dict[str, Interval | None]
    disparate_impact: float | None


class AttributeRates(msgspec.Struct, frozen=True):
    """Every metric of one sensitive attribute. `None` is undefined, which is not 0."""

    groups: list[GroupRates]
    gaps: dict[str, float | None]
    """By metric: the largest over the classes."""
    intervals: dict[str, Interval | None]
    """By metric: a 95% interval for the gap on unseen rows."""
    disparate_impact: float | None
    """The lowest group's rate of the favourable answer over the highest's."""
    unknown: int | None = None
    """The rows that are in none of the groups."""
    without_small: Gaps | None = None
    """The same comparison without the groups that are outside the verdict, if there are any."""

    @property
    def covered(self) -> Gaps:
        """The comparison of the groups that the verdict covers."""
        return self.without_small or Gaps(self.gaps, self.intervals, self.disparate_impact)


class Evaluation(msgspec.Struct, frozen=True):
    """A model's accuracy and fairness on some rows."""

    accuracy: Rate
    majority_accuracy: float | None
    attributes: dict[str, AttributeRates]
    positive_rate: Rate | None = None
    label_rate: Rate | None = None
    recall: Rate | None = None
    precision: Rate | None = None
    scores: ScoreQuality | None = None
    by_class: dict[str, "Evaluation"] = {}
    """Of more than two classes: each one's figures as the yes, with all the others as the no."""
    confusion: dict[str, list[float]] = {}
    """For each of those with enough rows, the share of them that gets each answer, to 0.01."""

    @property
    def rows(self) -> int:
        """The rows that were counted, with or without labels."""
        counted = next(iter(self.by_class.values()), self)
        return (counted.positive_rate or counted.accuracy).rows

    def gaps(self, metrics: Iterable[str]) -> dict[str, float | None]:
        """Each attribute's largest gap in these metrics. It is undefined if any of them is."""
        compared = {name: [each.gaps[m] for m in metrics] for name, each in self.attributes.items()}
        return {
            name: None if None in gaps else max(gap or 0.0 for gap in gaps)
            for name, gaps in compared.items()
        }


class Threshold(msgspec.Struct, frozen=True):
    """The figures of the same scores if the answer were yes from this threshold up."""

    threshold: float
    positive_rate: float
    accuracy: float | None
    recall: float | None
    precision: float | None
    gap: float | None
    """The largest gap that has the target, among the groups that the verdict covers."""
    ratio: float | None
    bound: float | None = None
    new_bound: float | None = None
    verdict: Verdict | None = None


class ClientRecord(msgspec.Struct, frozen=True):
    """One client's rows, and its part in the model. Counts that could single out a few of its
    people are withheld: they are 0, `None` or empty."""

    name: str
    rows: int
    attacker: bool
    excluded: bool
    reason: str | None
    """The evidence for an exclusion, or what is known against a client that was kept."""
    influence: float
    """Its share of the weight in the model, or in an audit's figures."""
    positive_labels: int | None
    groups: dict[str, dict[str, int]]
    """By attribute and group, the rows that it enrolled."""
    representation: dict[str, dict[str, float]]
    """By attribute and group, its share of the clients' rows of that group."""
    accuracy: float | None = None
    gap: float | None = None
    """The largest gap that has the target, on this client's rows alone."""
    gap_interval: Interval | None = None
    """With 95% confidence for all of the clients at once."""


class About(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The user's own account of a model, which reports quote."""

    author: str = ""
    purpose: str = ""
    data: str = ""
    oversight: str = ""


class Progress(msgspec.Struct, frozen=True):
    """The kept clients' reports in one round."""

    round: int
    accuracy: float | None
    gap: float | None
    bound: float


class Assessment(msgspec.Struct, frozen=True, kw_only=True):
    """What a run and an audit both establish about a model."""

    verdict: Verdict
    estimate: float | None
    """The largest gap on the kept clients' rows, if their reports are true."""
    bound: float
    """The most that any gap can be on the honest clients' rows, whichever clients lie."""
    new_bound: float | None = None
    """The same for new people, with 95% confidence. `None` where nothing shows it."""
    ratio_bound: float | None = None
    new_ratio_bound: float | None = None
    """With `min_ratio`: the least that the ratio can be, on those rows and for new people."""
    small_groups: dict[str, list[str]] = {}
    """By attribute, the groups with too few rows to be in the verdict."""
    scarce_groups: dict[str, list[str]] = {}
    """By attribute, the groups in the verdict whose every holder may be lying."""
    rests_on: list[str] = []
    """The clients whose reports were too extreme to cover in full."""
    tolerate: int
    gaps: dict[str, float | None]
    evaluation: Evaluation
    clients: list[ClientRecord]
    absent: dict[str, str] = {}
    """The clients whose rows are in no figure, each with the reason."""
    thresholds: list[Threshold] = []
    notes: list[str] = []
    about: About | None = None
    date: str | None = None
    """The day in UTC, as 2024-12-31."""
    settings: Settings
    versions: dict[str, str] = {}
    data_hashes: dict[str, str] = {}


class Result(Assessment, frozen=True, kw_only=True):
    """The figures of a finished run, and all that it takes to repeat it.

    `estimate` and `bound` are about the training rows, and `new_bound` about new people.
    """

    accuracy: float | None
    auc: float | None = None
    recall: float | None = None
    precision: float | None = None
    positive_rate: float | None = None
    evaluated_on: Literal["held-out", "training"]
    """The rows behind `accuracy`, `gaps`, `evaluation` and `thresholds`."""
    conditional_bound: float | None = None
    """Only in results of format 1: the bound if also no two honest clients were in conflict."""
    rounds: int
    training: Evaluation
    """The same figures on the training rows of the same clients."""
    history: list[Progress]
    attack_success: float | None = None
    unconstrained_accuracy: float | None = None
    """The accuracy of the same run with no target."""
    trusting_accuracy: float | None = None
    """The accuracy of the same run with `--no-certify`."""
    details: dict[str, Any] = {}


class Comparison(msgspec.Struct, frozen=True):
    """A second model on an audit's rows."""

    name: str
    verdict: Verdict
    estimate: float | None
    bound: float
    new_bound: float | None
    evaluation: Evaluation
    changed: Rate
    """The rows that the two models answer differently."""
    accuracy_gain: float | None
    """Its accuracy less the audited model's."""
    gain_interval: Interval | None


class Shift(msgspec.Struct, frozen=True):
    """One figure, as it was in training and as it is on an audit's rows."""

    kind: Literal["rate", "gap", "feature"]
    name: str
    before: float
    now: float
    notable: bool


class Unlabelled(msgspec.Struct, frozen=True):
    """The rows that a labelled audit leaves out, and statistical parity with them put back."""

    rows: int | None
    """`None` if they are too few to publish."""
    parity_gap: float | None


class Audit(Assessment, frozen=True, kw_only=True):
    """The figures of a model, or of a column of scores, on rows that some sites hold."""

    subject: str
    """The label that the model predicts, or the column of scores."""
    classes: tuple[str, ...]
    threshold: float | None
    """The answer is yes from this score up. Given decisions and many classes have none."""
    bin_width: float | None
    """The widest bin of the histogram of scores."""
    unlabelled: Unlabelled | None = None
    comparison: Comparison | None = None
    drift: list[Shift] = []
    model_sha256: str | None = None
    on_training_rows: bool = False
