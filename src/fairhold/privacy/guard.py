"""A site's side of privacy: how its rows become a summary, a cohort and each answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fairhold.arrays import Bools
from fairhold.data.cohort import Cohort
from fairhold.data.encoding import encode_sites
from fairhold.data.sites import Sites
from fairhold.data.summaries import summarise
from fairhold.federation.messages import Clients, Fields, Request, Task
from fairhold.federation.release import Release
from fairhold.privacy.releases import ProtectedRelease
from fairhold.privacy.settings import Unprotectable
from fairhold.privacy.small_counts import (
    blur_split,
    in_small_cell,
    rows_for_people,
    summarise_discreetly,
)
from fairhold.schema.definition import Schema
from fairhold.schema.summary import Summary
from fairhold.settings import MIN_ROWS


@dataclass(frozen=True, kw_only=True)
class Guard:
    """Lets exact statistics through. It serves one site, or every client of a simulation."""

    min_rows: int = MIN_ROWS
    repeatable: ClassVar[bool] = True
    """Whether a simulation that is run again gets the same answers."""
    caveats: ClassVar[tuple[str, ...]] = ()
    """What a simulation must add to its notes."""

    @property
    def release(self) -> Release:
        """How figures leave in an exchange that needs no schedule."""
        return Release()

    def offer(self, sites: Sites, allowed: Sequence[str] | None = None) -> Sites:
        """The tables with the columns that may become features, of the `allowed` ones if given."""
        if allowed is None:
            return sites
        sources = []
        for source in sites.sources:
            kept = {source.columns[name] for name in allowed}
            sources.append(replace(source, features=[f for f in source.features if f[0] in kept]))
        return replace(sites, sources=tuple(sources))

    def summarise(self, sites: Sites) -> list[Summary]:
        """What each client says of its table, so that a schema can be agreed."""
        return summarise(sites, self.min_rows)

    def least_rows(self, sites: Sites) -> int:
        """The fewest rows that a figure may rest on."""
        return self.min_rows

    def hidden_rows(self, sites: Sites) -> Bools:
        """The rows that are hidden by being left out of counts that are otherwise exact."""
        return np.zeros(len(sites.client), bool)

    def split(self, sites: Sites) -> Sites:
        """The same tables, with the rows that are held out in this run."""
        return sites

    def encode(self, sites: Sites, schema: Schema) -> tuple[Cohort, Cohort]:
        """The training and held-out rows."""
        return encode_sites(self.split(sites), schema)

    def respond(self, task: Task, clients: Clients, request: Request) -> Fields:
        """The honest `Responder`."""
        return task.answer(clients, request)


@dataclass(frozen=True, kw_only=True)
class Protector(Guard):
    """The default at a real site: clipped rows, noisy vectors, and no count of a small stratum."""

    secret: bytes

    @property
    def release(self) -> Release:
        return ProtectedRelease(self.secret)

    def summarise(self, sites: Sites) -> list[Summary]:
        return summarise_discreetly(self.split(sites), self.least_rows(sites))

    def least_rows(self, sites: Sites) -> int:
        return rows_for_people(self.split(sites), self.min_rows)

    def hidden_rows(self, sites: Sites) -> Bools:
        return in_small_cell(self.split(sites), self.least_rows(sites))

    def split(self, sites: Sites) -> Sites:
        return blur_split(sites, rows_for_people(sites, self.min_rows), self.secret)

    def respond(self, task: Task, clients: Clients, request: Request) -> Fields:
        check_question(task, request)
        return task.answer(replace(clients, release=self.release), request)


def check_question(task: Task, request: Request) -> None:
    """Refuse a task that bypasses the release, and a value that could differ from row to row."""
    if not task.shares:
        raise Unprotectable(f"The task {task.name!r} declares no shares, so it is not protected.")
    if any(value.ndim for value in request.values.values()):
        raise Unprotectable("Beside the parameters, a question may carry only single numbers.")
