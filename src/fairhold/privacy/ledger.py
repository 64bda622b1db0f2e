"""A site's record of the privacy that it has spent, across runs and restarts."""

from dataclasses import dataclass, field
from pathlib import Path

from fairhold.errors import RunError
from fairhold.federation.messages import Fields
from fairhold.privacy.accounting import Spending, budget
from fairhold.privacy.plan import Plan
from fairhold.storage import load_record, save_record

VERSION = 2
LEDGER_FILE = "privacy.ledger"


class OverBudget(RunError):
    """An answer would go beyond the run's schedule or the site's budget."""


@dataclass
class Account:
    """One run, from the first thing that the site released in it."""

    plan: Plan
    secret: bytes
    """Decides which rows are held out."""
    answered: dict[str, int] = field(default_factory=dict)
    latest: dict[str, tuple[str, Fields]] = field(default_factory=dict)
    """Each task's last question and its answer, which can be repeated at no cost."""

    @property
    def spent(self) -> Spending:
        """What the run has cost so far."""
        return self.plan.spent(self.answered)


@dataclass
class Ledger:
    """The accounts of all runs. With no path they are forgotten, as in a simulation."""

    path: Path | None = None
    epsilon: float | None = None
    delta: float = 1e-5
    """The budget for all runs together, if there is one."""
    _unsaved: dict[str, Account] = field(init=False, default_factory=dict)

    def accounts(self) -> dict[str, Account]:
        """Read afresh each time, since a coordinator can go back and forth between runs."""
        if self.path and self.path.exists():
            return load_record(self.path, "privacy ledger", VERSION, dict[str, Account])
        return dict(self._unsaved)

    def spent(self, but: str | None = None) -> Spending:
        """What all runs have cost, or all but one."""
        return sum((each.spent for run, each in self.accounts().items() if run != but), Spending())

    def balance(self) -> str:
        """What is spent and what is left, in words."""
        spent = self.spent()
        words = (
            f"Private runs have spent ε = {spent.epsilon(self.delta):.2f} at δ = {self.delta:g}."
        )
        if not self.epsilon:
            return words
        whole = budget(self.epsilon, self.delta)
        left = Spending(max(whole.cost - spent.cost, 0)).affords(self.delta)
        return f"{words} The budget of {self.epsilon:g} leaves room for a run at ε = {left:g}."

    def record(self, run: str, account: Account) -> None:
        """Store an account before its answer leaves, if the budget can pay for the whole run."""
        needed = self.spent(but=run) + account.plan.whole
        if self.epsilon and not budget(self.epsilon, self.delta).covers(needed):
            raise OverBudget(f"The run needs more of the budget than is left. {self.balance()}")
        accounts = self.accounts() | {run: account}
        if self.path:
            save_record(self.path, "privacy ledger", VERSION, accounts)
        else:
            self._unsaved = accounts
