"""A site's part in one private run: it keeps to the plan, whatever it is asked."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fairhold.data.sites import Sites
from fairhold.federation.messages import Clients, Fields, Request, Task
from fairhold.federation.tasks import CENSUS
from fairhold.privacy.counts import COMMON_ANSWERS, PrivateAnswer, Release
from fairhold.privacy.gaussian import Gaussian
from fairhold.privacy.ledger import Account, Ledger, OverBudget
from fairhold.privacy.plan import EVALUATION, REPORT, Plan, check_private
from fairhold.privacy.summary import summarise_privately
from fairhold.schema.summary import Summary
from fairhold.settings import MIN_ROWS, Settings


@dataclass(frozen=True)
class Curator:
    """Answers for one site, or for every client of a simulation, which all pay alike."""

    settings: Settings
    answers: Mapping[str, PrivateAnswer]
    """The private form of each of the method's tasks."""
    noise: Gaussian = field(default_factory=Gaussian)
    ledger: Ledger = field(default_factory=Ledger)
    run: str = ""

    def __post_init__(self) -> None:
        check_private(self.settings)

    def summarise(self, sites: Sites, min_rows: int = MIN_ROWS) -> list[Summary]:
        """Each client's summary. It comes first in a run, or not at all."""
        if self.run in self.ledger.accounts():
            raise OverBudget("A summary was asked for in a run that has begun.")
        account = self._open(summarised=True)
        return summarise_privately(sites, account.plan.summary, self.noise, min_rows)

    def hold_out(self, sites: Sites) -> Sites:
        """Toss a secret coin for each row. In a seeded draw, one more row moves many others."""
        random = np.random.default_rng(list(self._account().secret))
        return replace(sites, held_out=random.random(len(sites.client)) < self.settings.holdout)

    def respond(self, task: Task, clients: Clients, request: Request) -> Fields:
        """The private `Responder`."""
        account, name = self._account(), task.name
        varies = name in (REPORT, EVALUATION)
        question = hashlib.sha256(request.parameters.tobytes()).hexdigest() if varies else ""
        if name in account.latest and account.latest[name][0] == question:
            return account.latest[name][1]
        answered = account.answered.get(name, 0)
        if answered >= account.plan.times(name):
            raise OverBudget(f"The run's schedule has no further {name} in it.")
        if name != CENSUS.name and CENSUS.name not in account.latest:
            raise OverBudget(f"The run's schedule has the census before any {name}.")
        rows = np.empty(0) if name == CENSUS.name else account.latest[CENSUS.name][1]["rows"]
        answer = {**COMMON_ANSWERS, **self.answers}[name]
        fields = answer(clients, request, Release(account.plan, self.noise, rows))
        account.answered[name], account.latest[name] = answered + 1, (question, fields)
        self.ledger.record(self.run, account)
        return fields

    def _account(self) -> Account:
        account = self.ledger.accounts().get(self.run) or self._open(summarised=False)
        if account.plan != Plan.of(self.settings, summarised=account.plan.summary.cost > 0):
            raise OverBudget("The run's budget or rounds differ from those that it began with.")
        return account

    def _open(self, *, summarised: bool) -> Account:
        account = Account(Plan.of(self.settings, summarised=summarised), self.noise.entropy(32))
        self.ledger.record(self.run, account)
        return account
