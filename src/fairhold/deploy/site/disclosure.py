"""The one place where a site turns its rows into what it sends."""

from dataclasses import dataclass
from typing import Self

from fairhold.coordinator.training import check_settings, tasks_of
from fairhold.data.sites import Sites
from fairhold.deploy.site.bundle import Bundle
from fairhold.deploy.site.table import Table, only_offered
from fairhold.federation.messages import Clients, Setup
from fairhold.privacy.choice import guard_for
from fairhold.privacy.guard import Guard
from fairhold.privacy.ledger import Ledger
from fairhold.privacy.settings import PrivacySettings
from fairhold.schema.definition import Schema
from fairhold.schema.summary import Summary
from fairhold.settings import Settings


@dataclass(frozen=True)
class Disclosure:
    """A site's rows in one run, behind the guard that the run's settings call for."""

    run: str
    settings: Settings
    sites: Sites
    guard: Guard

    @classmethod
    def open(
        cls, bundle: Bundle, table: Table, settings: Settings, run: str, ledger: Ledger
    ) -> Self:
        """Read the table, unless the site's policy or its guard refuses the run."""
        table.policy.check(settings)  # first, since building a method may run code
        check_settings(settings)
        privacy, min_rows = PrivacySettings.of(settings), table.policy.min_rows
        guard = guard_for(privacy, tasks_of(settings), bundle.secret, min_rows, ledger, run)
        return cls(run, settings, table.read(settings, guard), guard)

    def summary(self) -> Summary:
        """What the site says of its table, so that a schema can be agreed."""
        return self.guard.summarise(self.sites)[0]

    def clients(self, setup: Setup, schema: Schema) -> Clients:
        """The site as a cohort of one."""
        cohorts = self.guard.encode(only_offered(self.sites, schema), schema)
        return Clients(setup, *cohorts, self.guard.least_rows(self.sites))
