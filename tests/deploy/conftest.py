from dataclasses import dataclass, field

import pytest

pytest.importorskip("flwr")

from deploy.rehearsal import ADULT, adult_tables

from fairhold.deploy.coordinator import run as coordinator
from fairhold.deploy.coordinator import runtime
from fairhold.deploy.coordinator.consortium import Consortium
from fairhold.deploy.policy import Policy
from fairhold.deploy.site.answering import Site
from fairhold.deploy.site.bundle import Bundle
from fairhold.deploy.site.table import Table
from fairhold.deploy.transport.grid import Session
from fairhold.settings import parse_settings


@dataclass
class Bench:
    """A coordinator and real sites in this process, with a grid and a clock that tests control."""

    consortium: Consortium
    tables: dict
    sites: dict = field(default_factory=dict)
    events: list = field(default_factory=list)
    intercept: object = None
    """Given a name, an instruction and its reply, what arrives: bytes, or None for silence."""
    now: float = 0.0
    _replies: dict = field(default_factory=dict)
    _starts: int = 0

    def restart(self, name):
        bundle = Bundle(self.consortium.bundle_of(name))
        self._starts += 1
        site = Site(bundle, Table(self.tables[name], name, bundle.policy), self.events.append)
        self.sites[name] = site, Session(name, str(self._starts))
        return site

    def train(self, **settings):
        checkpoint = self.consortium.folder / "run" / "checkpoint"
        return coordinator.train(
            self.consortium,
            parse_settings(settings),
            checkpoint,
            deadline=60,
            report=self.events.append,
        )

    def online(self):
        return {name: session for name, (_, session) in self.sites.items()}

    def push(self, parcels):
        identifiers = []
        for session, sealed in parcels:
            reply = self.sites[session.node_id][0].answer(sealed)
            identifiers.append(len(self._replies))
            self._replies[identifiers[-1]] = (
                self.intercept(session.node_id, sealed, reply) if self.intercept else reply
            )
        return identifiers

    def pull(self, identifiers):
        return {each: self._replies[each] for each in identifiers if self._replies[each]}

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    return adult_tables(tmp_path_factory.mktemp("tables"), every=12)


@pytest.fixture
def agreed():
    return ADULT


@pytest.fixture
def bench(tmp_path, tables, agreed, monkeypatch):
    policy = Policy.proposing(parse_settings(agreed))
    consortium = Consortium.create(tmp_path / "fed", "127.0.0.1", policy, dict.fromkeys(tables))
    bench = Bench(consortium, dict(tables))
    for name in tables:
        bench.restart(name)
    monkeypatch.setattr(coordinator, "open_grid", lambda consortium: bench)
    monkeypatch.setattr(runtime, "time", bench)
    return bench
