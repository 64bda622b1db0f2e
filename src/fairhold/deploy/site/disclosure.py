"""The one place where a site turns its rows into what it sends."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fairhold.data.cohort import Cohort
from fairhold.data.encoding import encode_sites
from fairhold.data.sites import Sites
from fairhold.data.summaries import summarise
from fairhold.deploy.policy import Policy
from fairhold.deploy.site.table import only_offered
from fairhold.federation.messages import Clients, Fields, Request, Task, respond
from fairhold.privacy.curator import Curator
from fairhold.privacy.ledger import LEDGER_FILE, Ledger
from fairhold.privacy.rows import encode_privately
from fairhold.schema.definition import Schema
from fairhold.schema.summary import Summary
from fairhold.settings import Settings


@dataclass(frozen=True)
class Disclosure:
    """One run's statistics. A repeated question is answered from the log, and never gets here."""

    policy: Policy
    settings: Settings
    run: str
    folder: Path | None
    """The site's own folder. A preview, which sends nothing, has none."""

    def summary(self, sites: Sites) -> Summary:
        """What the site says of its table, so that a schema can be agreed."""
        describe = self._curator.summarise if self._curator else summarise
        return describe(sites, self.policy.min_rows)[0]

    def encode(self, sites: Sites, schema: Schema) -> tuple[Cohort, Cohort]:
        """The site's training and held-out rows."""
        sites = only_offered(sites, schema)
        if self._curator:
            return encode_privately(self._curator.hold_out(sites), schema)
        return encode_sites(sites, schema)

    def respond(self, task: Task, clients: Clients, request: Request) -> Fields:
        """The site's `Responder`."""
        return (self._curator.respond if self._curator else respond)(task, clients, request)

    @cached_property
    def _curator(self) -> Curator | None:
        if not self.settings.privacy_epsilon:
            return None
        ledger = ledger_of(self.policy, self.folder)
        return Curator(self.settings, {}, ledger=ledger, run=self.run)


def ledger_of(policy: Policy, folder: Path | None) -> Ledger:
    """What the site in this folder has spent of its policy's privacy budget."""
    return Ledger(folder and folder / LEDGER_FILE, policy.privacy_epsilon, policy.privacy_delta)
