"""The fixed schedule of a private run: how often each task is answered, and with what noise."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from fairhold.federation.messages import Task
from fairhold.federation.tasks import EVALUATION
from fairhold.privacy.accounting import Spending, budget
from fairhold.privacy.settings import PrivacySettings

ROUNDS = 20
SUMMARY_SHARE = 0.15
SUMMARIES = 10
"""How many summaries a budget's δ pays for."""
HELD_OUT_SHARES = {"held_out_rows": 0.35, "held_out_positives": 0.35, "scores": 0.3}
"""Held-out rows are in no figure before the evaluation, which has their whole budget."""
_TRAINING_SCORES_SHARE = 0.03
"""For the evaluation's scores, where no rows are held out."""
_FORMAT_1_SHARES = {
    "census": {"all": 0.05},
    "enrol": {"all": 0.08},
    "report": {"all": 0.82},
    "evaluation": {"all": 0.05},
}


@dataclass(frozen=True)
class Plan:
    """One run's use of its budget. A ledger of format 1 stored only the first two fields."""

    whole: Spending
    rounds: int
    shares: dict[str, dict[str, float]] = field(default_factory=_FORMAT_1_SHARES.copy)
    """Each field's share of what the summary leaves, by task, over all the times it is sent."""
    repeated: tuple[str, ...] = ("report",)

    @classmethod
    def of(
        cls, settings: PrivacySettings, tasks: Iterable[Task], *, summarised: bool | None = None
    ) -> "Plan":
        """The plan for these tasks, whose shares are scaled to add up to 1."""
        allowed = budget(settings.privacy_epsilon, settings.privacy_delta)
        summarised = settings.needs_summaries if summarised is None else summarised
        served = [task for task in tasks if task.shares]
        asked = {task.name: dict(task.shares) for task in served}
        if EVALUATION.name in asked and not settings.holdout:
            asked[EVALUATION.name]["scores"] = _TRAINING_SCORES_SHARE
        total = sum(sum(each.values()) for each in asked.values())
        return cls(
            Spending(allowed.cost, allowed.slip / SUMMARIES * summarised),
            settings.rounds or ROUNDS,
            {task: {name: x / total for name, x in each.items()} for task, each in asked.items()},
            tuple(task.name for task in served if task.repeated),
        )

    @property
    def summary(self) -> Spending:
        """What the summary takes, if there is one."""
        slip = self.whole.slip
        return Spending(SUMMARY_SHARE * self.whole.cost, slip) if slip else Spending()

    def times(self, task: str) -> int:
        """How many different questions of this task are answered."""
        return self.rounds if task in self.repeated else int(task in self.shares)

    def pays_for(self, task: str, name: str, *, held_out: bool) -> bool:
        """Whether a field may be computed from the held-out rows, or else the training rows."""
        if name in self.shares.get(task, ()):
            return not held_out
        return held_out and task == EVALUATION.name and name in HELD_OUT_SHARES

    def deviation(self, task: str, name: str) -> float:
        """The noise on a field that one row can move by 1. It is 0 for one that is never sent."""
        share = self.shares.get(task, {}).get(name) or HELD_OUT_SHARES.get(name)
        return float((self.times(task) / (share * self._rest)) ** 0.5) if share else 0.0

    def spent(self, answered: Mapping[str, int]) -> Spending:
        """What these answers have cost the row that they cost most."""
        if EVALUATION.name in answered:
            return self.whole
        shares = (
            sum(fields.values()) * answered.get(task, 0) / self.times(task)
            for task, fields in self.shares.items()
        )
        return self.summary + Spending(self._rest * sum(shares))

    @property
    def _rest(self) -> float:
        return self.whole.cost - self.summary.cost
