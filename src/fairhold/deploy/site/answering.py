"""A site's side of a run: check each instruction, answer it as a cohort of one, and log it."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from fairhold.coordinator.training import make_setup, tasks_of
from fairhold.deploy.protocol import (
    Delivery,
    Dismissal,
    Inquiry,
    Instruction,
    OtherVersion,
    Refusal,
    Refused,
    Rejected,
    Reply,
    Terms,
    digest,
    seal,
    unseal,
    version_alone,
)
from fairhold.deploy.site.auditing import answer_audit
from fairhold.deploy.site.bundle import Bundle
from fairhold.deploy.site.delivery import keep
from fairhold.deploy.site.disclosure import Disclosure
from fairhold.deploy.site.journal import Entry, Undertaking
from fairhold.deploy.site.table import Table
from fairhold.errors import InputError
from fairhold.federation.messages import Clients, Fields, Request, Responder, Task
from fairhold.federation.tasks import CENSUS
from fairhold.privacy.ledger import OverBudget
from fairhold.privacy.settings import Unprotectable
from fairhold.settings import Settings

if TYPE_CHECKING:
    from fairhold.deploy.site.drill import Drill


@dataclass(frozen=True)
class Work:
    """A site's part in one run, once a schema is agreed."""

    run: str
    terms: Terms
    clients: Clients
    respond: Responder

    @cached_property
    def tasks(self) -> dict[str, Task]:
        """All that the coordinator can ask."""
        return {task.name: task for task in tasks_of(self.terms.settings)}

    def answer(self, request: Request, memory: Fields) -> Fields:
        """The site's own fields, given what it remembered before this round."""
        model = self.clients.setup.model
        # Compiled kernels do not check bounds, and would read past a short array.
        if request.task != CENSUS.name and request.parameters.shape != (model.size,):
            raise InputError(f"The request has parameters of shape {request.parameters.shape}.")
        self.clients.memory.clear()
        self.clients.memory.update(memory)
        clients = self.clients.with_buffers(request.buffers)
        fields = self.respond(self.tasks[request.task], clients, request)
        return {name: np.asarray(values[0]) for name, values in fields.items()}


@dataclass
class Site:
    """Answers the coordinator, and nobody else."""

    bundle: Bundle
    table: Table
    report: Callable[[str], None]
    device: str = "cpu"
    drill: "Drill | None" = None
    _disclosure: Disclosure | None = field(init=False, default=None)
    _work: Work | None = field(init=False, default=None)

    def answer(self, sealed: bytes) -> bytes | None:
        """The sealed reply to an instruction. A forged one gets none."""
        try:
            instruction = self._authenticate(sealed)
        except Rejected as fault:
            self.report(f"Ignored an instruction that {fault}.")
            return version_alone(self.bundle.key) if isinstance(fault, OtherVersion) else None
        try:
            return seal(self._reply(instruction), self.bundle.key)
        except Refused as refused:
            return self._refuse(instruction, refused.refusal, str(refused))
        except OverBudget as error:
            return self._refuse(instruction, Refusal.PRIVACY, str(error))
        except Unprotectable as error:
            return self._refuse(instruction, Refusal.UNPROTECTED, str(error))
        except InputError as error:
            return self._refuse(instruction, Refusal.FAILED, str(error))
        except Exception:
            return self._refuse(instruction, Refusal.FAILED, traceback.format_exc())

    def apologise(self, sealed: bytes) -> bytes:
        """A reply in place of one that the coordinator's proxy would not take."""
        instruction = self._authenticate(sealed)
        return self._refuse(instruction, Refusal.TOO_LARGE, "It can raise its --max-reply.")

    def _authenticate(self, sealed: bytes) -> Instruction:
        instruction = unseal(sealed, Instruction, self.bundle.coordinator_key)
        if instruction.heading.site != self.table.site:
            raise Rejected("was meant for another site")
        return instruction

    def _reply(self, instruction: Instruction) -> Reply:
        heading, request, journal = instruction.heading, instruction.request, self.bundle.journal
        if isinstance(instruction.notice, Dismissal):
            self.report(
                f"Run {heading.run[:8]} goes on without this site, because "
                f"{instruction.notice.reason}. Stay connected to take part in the next run."
            )
            return Reply(heading)
        if instruction.inquiry:
            return journal.earlier_answer(heading) or self._audit(instruction, instruction.inquiry)
        terms = instruction.terms or self._recorded_terms(heading.run)
        if instruction.notice:
            self._receive(instruction.notice, self._enter(heading.run, terms))
            return Reply(heading)
        if request is None:
            disclosure = self._enter(heading.run, terms)
            if earlier := journal.earlier_answer(heading):
                return earlier
            summary = disclosure.summary()
            summary = self.drill.misdescribe(summary) if self.drill else summary
            reply, memory = Reply(heading, summary=summary), {}
        else:
            work = self._prepare(heading.run, terms)
            if earlier := journal.earlier_answer(heading):
                return earlier
            reply = Reply(heading, fields=work.answer(request, journal.memory_before(heading)))
            memory = work.clients.memory
        return self._send(instruction, terms.settings, reply, memory)

    def _audit(self, instruction: Instruction, inquiry: Inquiry) -> Reply:
        heading = instruction.heading
        answer, trained_on, notes = answer_audit(self.bundle, self.table, inquiry, heading.run)
        for note in notes:
            self.report(note)
        reply = Reply(heading, answer=answer, trained_on=trained_on)
        return self._send(instruction, inquiry.question.settings, reply, {})

    def _send(
        self, instruction: Instruction, settings: Settings, reply: Reply, memory: Fields
    ) -> Reply:
        heading = instruction.heading
        self.bundle.journal.add(_entry(instruction, settings, reply, memory))
        self.report(f"Run {heading.run[:8]}, round {heading.round + 1}: sent {_task(instruction)}.")
        return reply

    def _receive(self, delivery: Delivery, part: Disclosure) -> None:
        folder, sites = self.bundle.runs / part.run, part.guard.split(part.sites)
        kept = keep(delivery, part.settings, sites, folder)
        standing = ", and this site was left out of the model" if delivery.excluded else ""
        self.report(f"Run {part.run[:8]} has ended {delivery.verdict}{standing}. {kept}")

    def _recorded_terms(self, run: str) -> Terms:
        if self._work and self._work.run == run:
            return self._work.terms
        if undertaking := self.bundle.journal.undertaking(run):
            return undertaking.terms
        raise InputError("The coordinator has not sent this run's terms.")

    def _enter(self, run: str, terms: Terms) -> Disclosure:
        entered, bundle = self._disclosure, self.bundle
        if not entered or (entered.run, entered.settings) != (run, terms.settings):
            entered = Disclosure.open(bundle, self.table, terms.settings, run, bundle.ledger)
        self._disclosure = entered
        return entered

    def _prepare(self, run: str, terms: Terms) -> Work:
        work = self._work
        if (
            work
            and work.run == run
            and (work.terms is terms or digest(work.terms) == digest(terms))
        ):
            return work
        if terms.schema is None:
            raise InputError("The coordinator has not sent this run's schema.")
        disclosure = self._enter(run, terms)
        self.bundle.journal.undertake(run, Undertaking(terms, disclosure.sites.hashes))
        # The device is the site's own affair, and only a torch module takes one.
        device = self.device if terms.settings.model in self.table.policy.code else "cpu"
        setup = make_setup(replace(terms.settings, device=device), terms.schema)
        clients = disclosure.clients(setup, terms.schema)
        respond: Responder = disclosure.guard.respond
        if self.drill:
            clients, respond = self.drill.corrupt(clients, terms.tolerate, respond)
        work = self._work = Work(run, terms, clients, respond)
        return work

    def _refuse(self, instruction: Instruction, refusal: Refusal, cause: str) -> bytes:
        heading = instruction.heading
        self.report(f'Run {heading.run[:8]}: told the coordinator "{refusal.value}". {cause}')
        reply = Reply(heading, refusal=refusal)
        settings = instruction.terms.settings if instruction.terms else None
        with suppress(OSError):  # a full disk may be the very cause
            self.bundle.journal.add(_entry(instruction, settings, reply, {}))
        return seal(reply, self.bundle.key)


def _entry(
    instruction: Instruction, settings: Settings | None, reply: Reply, memory: Fields
) -> Entry:
    asked = instruction.request, instruction.inquiry.question if instruction.inquiry else None
    return Entry(datetime.now(UTC), _task(instruction), settings, reply, memory, *asked)


def _task(instruction: Instruction) -> str:
    if instruction.inquiry:
        return "audit"
    if instruction.notice:
        return "delivery"
    return instruction.request.task if instruction.request else "summary"
