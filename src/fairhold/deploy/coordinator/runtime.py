"""The coordinator's exchanges with real sites: signed, and with a deadline."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from fairhold.arrays import Ints
from fairhold.deploy.credentials import PrivateKey, PublicKey
from fairhold.deploy.protocol import (
    Delivery,
    Dismissal,
    Heading,
    Inquiry,
    Instruction,
    Rejected,
    Reply,
    Terms,
    digest,
    seal,
    unseal,
)
from fairhold.deploy.transport.connection import pause_after
from fairhold.deploy.transport.grid import Grid, Session
from fairhold.federation.messages import Fields, Request, Task
from fairhold.federation.tasks import CENSUS
from fairhold.schema.summary import Summary

ROLL_CALL_INTERVAL = 0.5
QUIET_WAIT = 3.0
"""Seconds before the operator is told whom a round is waiting for."""


@dataclass
class _Peer:
    """What the coordinator knows of its line to one site."""

    key: PublicKey
    session: Session | None = None
    unanswered: tuple[str, Heading] | None = None
    """The identifier and heading of the one message that is out."""
    overdue: bool = False
    """It missed a deadline, and is not waited for until it replies or connects anew."""
    terms: Terms | None = None
    """Those that it is known to hold."""
    untold: Dismissal | None = None
    """Why it is out of the run, until it has been told."""


@dataclass
class FlowerRuntime:
    """The runtime of a deployment."""

    grid: Grid
    key: PrivateKey
    roster: Mapping[str, PublicKey]
    run: str
    terms: Terms
    deadline: float
    report: Callable[[str], None]
    _peers: dict[str, _Peer] = field(init=False)
    _roll_called: float = field(init=False, default=float("-inf"))

    def __post_init__(self) -> None:
        self._peers = {name: _Peer(key) for name, key in self.roster.items()}

    def summaries(self) -> dict[str, Summary | str]:
        """Each site's description of its table, or the reason that there is none."""
        return {
            name: reply if isinstance(reply, str) else reply.summary or "it sent no summary"
            for name, reply in self._ask(self._put(None, self.roster)).items()
        }

    def exchange(self, task: Task, request: Request, clients: Ints) -> dict[int, Fields | str]:
        """Each site's fields, or the reason that there are none."""
        everyone = list(self.roster)
        asked = {everyone[client]: int(client) for client in clients}
        if task is not CENSUS:
            self._dismiss()
        replies = self._ask(self._put(request, asked))
        if task is CENSUS:
            for name, reply in replies.items():
                self._peers[name].untold = Dismissal(reply) if isinstance(reply, str) else None
        return {
            asked[name]: reply if isinstance(reply, str) else reply.fields or {}
            for name, reply in replies.items()
        }

    def inquire(self, inquiry: Inquiry) -> dict[str, Reply | str]:
        """Each site's reply to an audit, or the reason that there is none."""
        headings = {name: Heading(self.run, 0, name, digest(inquiry)) for name in self.roster}
        return self._ask(
            {n: Instruction(h, None, None, inquiry=inquiry) for n, h in headings.items()}
        )

    def deliver(self, deliveries: Mapping[str, Delivery]) -> dict[str, str]:
        """Hand each site the finished model, and say why any did not take it."""
        self._dismiss()
        replies = self._ask({name: self._notice(name, each) for name, each in deliveries.items()})
        return {name: reply for name, reply in replies.items() if isinstance(reply, str)}

    def memory(self) -> Fields:
        """Nothing: each site keeps its own."""
        return {}

    def _put(self, request: Request | None, names: Collection[str]) -> dict[str, Instruction]:
        question, number = digest((self.terms.settings, request)), request.round if request else 0
        return {
            name: Instruction(Heading(self.run, number, name, question), None, request)
            for name in names
        }

    def _notice(self, name: str, notice: Delivery | Dismissal) -> Instruction:
        return Instruction(Heading(self.run, 0, name, digest(notice)), None, None, notice)

    def _dismiss(self) -> None:
        """Tell the sites that missed the census, as they connect. Nobody waits for a receipt."""
        notices = {n: self._notice(n, p.untold) for n, p in self._peers.items() if p.untold}
        for name in self._send(notices):
            self._peers[name].untold = None

    def _ask(self, instructions: Mapping[str, Instruction]) -> dict[str, Reply | str]:
        headings = {name: each.heading for name, each in instructions.items()}
        replies: dict[str, Reply | str] = {}
        start, announced = time.monotonic(), ""
        while True:
            self._call_roll()
            self._send({name: each for name, each in instructions.items() if name not in replies})
            time.sleep(pause_after(time.monotonic() - start))
            replies |= self._collect(headings)
            awaited = [n for n in headings if n not in replies and not self._peers[n].overdue]
            waited = time.monotonic() - start
            if not awaited or waited > self.deadline:
                break
            whom = ", ".join(
                n if self._peers[n].session else f"{n} (not connected)" for n in awaited
            )
            if waited > QUIET_WAIT and whom != announced:
                self.report(f"Waiting up to {self.deadline - waited:.0f} s more for {whom}.")
                announced = whom
        silence = f"it did not answer within {self.deadline:g} s"
        for name in awaited:
            self._peers[name].overdue = True
            self.report(f"Going on without {name}, until it returns: {silence}.")
        return dict.fromkeys(headings, silence) | replies

    def _call_roll(self) -> None:
        if time.monotonic() - self._roll_called < ROLL_CALL_INTERVAL:
            return
        online, self._roll_called = self.grid.online(), time.monotonic()
        for name, peer in self._peers.items():
            if online.get(name) != peer.session:
                peer.session, peer.unanswered, peer.terms = online.get(name), None, None
                if peer.session:
                    self._welcome(name)

    def _send(self, instructions: Mapping[str, Instruction]) -> list[str]:
        """Instruct the sites that are connected and have no message out, and name them."""
        parcels = {}
        for name, instruction in instructions.items():
            peer = self._peers[name]
            if peer.session and not peer.unanswered:
                terms = None if peer.terms is self.terms else self.terms
                parcels[name] = peer.session, seal(replace(instruction, terms=terms), self.key)
        if parcels:
            for name, sent in zip(parcels, self.grid.push(list(parcels.values())), strict=True):
                self._peers[name].unanswered = sent, instructions[name].heading
        return list(parcels)

    def _collect(self, headings: Mapping[str, Heading]) -> dict[str, Reply | str]:
        """The replies to this round's messages. One to an earlier round is a sign of life."""
        out = {
            p.unanswered[0]: (n, p.unanswered[1]) for n, p in self._peers.items() if p.unanswered
        }
        replies = {}
        for identifier, sealed in self.grid.pull(list(out)).items():
            if identifier not in out:
                continue
            name, heading = out[identifier]
            self._peers[name].unanswered = None
            if sealed is not None:
                self._welcome(name)
                if heading == headings.get(name):
                    replies[name] = self._read(sealed, heading)
        return replies

    def _read(self, sealed: bytes, heading: Heading) -> Reply | str:
        peer = self._peers[heading.site]
        try:
            reply = unseal(sealed, Reply, peer.key)
        except Rejected as fault:
            return f"its reply {fault}"
        if reply.heading != heading:
            return "its reply was signed for another site, run or round"
        if reply.refusal:
            return reply.refusal.value
        peer.terms = self.terms
        return reply

    def _welcome(self, name: str) -> None:
        if self._peers[name].overdue:
            self._peers[name].overdue = False
            self.report(f"{name} has returned.")
