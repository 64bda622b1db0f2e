"""A site's part in one private run: it keeps to the plan, whatever it is asked."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from fairhold.data.cohort import Cohort
from fairhold.data.sites import Sites
from fairhold.federation.messages import Clients, Fields, Request, Task
from fairhold.federation.release import Release
from fairhold.federation.tasks import CENSUS
from fairhold.privacy.gaussian import Gaussian
from fairhold.privacy.guard import Guard, check_question
from fairhold.privacy.ledger import Account, Ledger, OverBudget
from fairhold.privacy.plan import Plan
from fairhold.privacy.releases import PrivateRelease
from fairhold.privacy.rows import encode_privately, offer_by_name
from fairhold.privacy.settings import PrivacySettings
from fairhold.privacy.summary import summarise_privately
from fairhold.schema.definition import Schema
from fairhold.schema.summary import Summary
from fairhold.storage import pack


@dataclass(frozen=True, kw_only=True)
class Curator(Guard):
    """Differential privacy for each row. The clients of a simulation all pay alike."""

    settings: PrivacySettings
    tasks: tuple[Task, ...]
    noise: Gaussian = field(default_factory=Gaussian)
    ledger: Ledger = field(default_factory=Ledger)
    run: str = ""
    repeatable: ClassVar = False
    caveats: ClassVar = (
        "A simulation reads the table itself, so the privacy guarantee does not cover its notes on "
        "the table, the files' hashes, or how one table was dealt out to clients.",
    )

    @property
    def release(self) -> Release:
        raise OverBudget("Nothing leaves outside a run's schedule.")

    def offer(self, sites: Sites, allowed: Sequence[str] | None = None) -> Sites:
        return super().offer(offer_by_name(sites, allowed), allowed)

    def summarise(self, sites: Sites) -> list[Summary]:
        """It comes first in a run, or not at all."""
        if self.run in self.ledger.accounts():
            raise OverBudget("A summary was asked for in a run that has begun.")
        account = self._open(summarised=True)
        return summarise_privately(sites, account.plan.summary, self.noise, self.min_rows)

    def encode(self, sites: Sites, schema: Schema) -> tuple[Cohort, Cohort]:
        return encode_privately(self.split(sites), schema)

    def split(self, sites: Sites) -> Sites:
        """Toss a secret coin for each row. In a seeded draw, one more row moves many others."""
        random = np.random.default_rng(list(self._account().secret))
        draws = random.random(len(sites.client))
        if sites.settings.person:  # one that was found from the values would depend on other rows
            tied = np.concatenate([each.draws for each in sites.sources if each.draws is not None])
            draws = np.where(np.isnan(tied), draws, tied)
        return replace(sites, held_out=draws < self.settings.holdout)

    def respond(self, task: Task, clients: Clients, request: Request) -> Fields:
        check_question(task, request)
        account, name = self._account(), task.name
        asked = () if task is CENSUS else (request.parameters, request.values)
        question = hashlib.sha256(pack(asked)).hexdigest()
        if name in account.latest and account.latest[name][0] == question:
            return account.latest[name][1]
        answered = account.answered.get(name, 0)
        if answered >= account.plan.times(name):
            raise OverBudget(f"The run's schedule has no further {name} in it.")
        census = account.latest.get(CENSUS.name)
        release = PrivateRelease(
            account.plan, name, self.noise, census[1]["rows"] if census else None
        )
        fields = task.answer(replace(clients, release=release), request)
        account.answered[name], account.latest[name] = answered + 1, (question, fields)
        self.ledger.record(self.run, account)
        return fields

    def _account(self) -> Account:
        account = self.ledger.accounts().get(self.run) or self._open(summarised=False)
        summarised = account.plan.summary.cost > 0
        if account.plan != Plan.of(self.settings, self.tasks, summarised=summarised):
            raise OverBudget("The run's budget or schedule differ from those that it began with.")
        return account

    def _open(self, *, summarised: bool) -> Account:
        plan = Plan.of(self.settings, self.tasks, summarised=summarised)
        account = Account(plan, self.noise.entropy(32))
        self.ledger.record(self.run, account)
        return account
