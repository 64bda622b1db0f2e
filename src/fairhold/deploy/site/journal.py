"""A site's log of what it was asked and what it sent, which is also its memory across restarts."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from fairhold.auditing.question import Question
from fairhold.deploy.protocol import Heading, Refusal, Refused, Reply, Terms, digest
from fairhold.federation.messages import Fields, Request
from fairhold.settings import Settings
from fairhold.storage import load_record, save_record

VERSION = 2
_ANSWER, _REFUSAL = "answer", "refusal"


@dataclass(frozen=True)
class Entry:
    """One reply. It is on the disk before it is sent."""

    time: datetime
    task: str
    settings: Settings | None
    reply: Reply
    memory: Fields
    """What the site remembered afterwards. This was not sent."""
    request: Request | None = None
    """The question, if it was more than the task's name. Format 1 did not keep it."""
    audit: Question | None = None
    """An audit's question. The files of its models are in the run's folder."""


@dataclass(frozen=True)
class Undertaking:
    """The terms on which a site entered a run, and its table at that time."""

    terms: Terms
    table_hashes: dict[str, str]


@dataclass(frozen=True)
class Journal:
    """A folder for each run, with a file for each reply."""

    folder: Path

    def add(self, entry: Entry) -> None:
        """Keep a reply."""
        heading, kind = entry.reply.heading, _REFUSAL if entry.reply.refusal else _ANSWER
        name = f"{heading.round:06}-{time.time_ns():020}-{heading.digest}.{kind}"
        save_record(self.folder / heading.run / name, "log entry", VERSION, entry)

    def earlier_answer(self, heading: Heading) -> Reply | None:
        """The answer already given to this very question."""
        pattern = f"{heading.round:06}-*-{heading.digest}.{_ANSWER}"
        return next((_load(file).reply for file in (self.folder / heading.run).glob(pattern)), None)

    def memory_before(self, heading: Heading) -> Fields:
        """The memory as it was before this round, even if the run has been further before."""
        files = (self.folder / heading.run).glob(f"*.{_ANSWER}")
        earlier = [file for file in files if file.name < f"{heading.round:06}"]
        return _load(max(earlier)).memory if earlier else {}

    def entries(self) -> Iterator[Entry]:
        """Everything that was sent, oldest first."""
        files = self.folder.glob("*/[0-9]*")
        return map(_load, sorted(files, key=lambda file: file.name.split("-")[1]))

    def undertake(self, run: str, undertaking: Undertaking) -> None:
        """Record the start of a run, or check that it goes on as it started."""
        if (recorded := self.undertaking(run)) is None:
            save_record(self.folder / run / "terms", "undertaking", VERSION, undertaking)
        elif digest(recorded) != digest(undertaking):
            raise Refused(Refusal.CHANGED, "The table or the terms differ from the run's start.")

    def undertaking(self, run: str) -> Undertaking | None:
        """How the site entered a run, if it has."""
        path = self.folder / run / "terms"
        return load_record(path, "undertaking", VERSION, Undertaking) if path.exists() else None


def _load(path: Path) -> Entry:
    return load_record(path, "log entry", VERSION, Entry)
