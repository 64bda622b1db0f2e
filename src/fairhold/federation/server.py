"""All that a server half can see and do: ask the clients, and read their screened replies."""

import secrets
from collections.abc import Collection, Mapping, Sized
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from fairhold.arrays import Array, Floats, Ints, generator
from fairhold.data.cohort import Cohort
from fairhold.errors import RunError
from fairhold.federation.memory import check_memory
from fairhold.federation.messages import Fields, Replies, Request, Setup, Task
from fairhold.federation.screening import Overflow, screen, screen_stacked
from fairhold.federation.tasks import CENSUS, EVALUATION
from fairhold.metrics.bound import Claims
from fairhold.metrics.sets import Sets
from fairhold.objectives.fairness import Constraint


class Diverged(RunError):
    """More clients sent unusable numbers than can be Byzantine, so training itself is at fault."""


class Runtime(Protocol):
    """Carries requests to the clients, and their replies back unchecked."""

    def exchange(
        self, task: Task, request: Request, clients: Ints
    ) -> Replies | Mapping[int, Fields | str]:
        """Stacked replies, or each client's own. A string says why a client has none."""

    def memory(self) -> Fields:
        """The clients' memory where the runtime holds it, for checkpoints to save and refill."""


@dataclass
class Roll:
    """What the server has on record, whichever method runs."""

    rows: Floats
    """Each client's enrolled rows in each stratum."""
    exchanges: int = 0
    refusals: dict[int, str] = field(default_factory=dict)
    """The latest reason that each client's reply was missing or refused."""
    absent: list[int] = field(default_factory=list)
    """Clients that never enrolled. No bound could cover their rows, so they are not asked again."""
    totals: Fields = field(default_factory=dict)
    """The census's other fields."""

    @property
    def mass(self) -> Floats:
        """Each cell's total weight: its rows, if they have no weights."""
        return self.totals.get("mass", self.rows)


@dataclass(frozen=True)
class Anchors:
    """What the coordinator knows without asking the clients."""

    population: Floats | None = None
    """Each stratum's share."""
    reference: Cohort | None = None
    """Trusted rows. With no labels, each is in the first stratum of its groups."""
    labelled: bool = False
    trusted: tuple[int, ...] = ()
    """The clients that are known to be honest."""

    def measure(self, constraint: Constraint) -> bool:
        """Whether the reference rows give this constraint's rates."""
        return self.reference is not None and (self.labelled or not constraint.needs_labels)


@dataclass
class Server:
    """The coordinator's view of a federation. It has no rows, and no list of attackers."""

    setup: Setup
    runtime: Runtime
    names: tuple[str, ...]
    tolerate: int
    roll: Roll
    anchors: Anchors = Anchors()
    data: Cohort | None = None
    """Trusted rows, only for the methods that are defined with them."""
    simulated: bool = True
    _overflowed: int = field(init=False, default=0)
    """How many replies to the last request held unusable numbers."""

    def ask(
        self, task: Task, parameters: Floats, *, to: Ints | None = None, **values: Array | float
    ) -> Replies:
        """Do one exchange. Replies that fail screening are left out, with the reason on record."""
        asked = np.arange(len(self.names)) if to is None else to
        if self.roll.absent:
            asked = np.setdiff1d(asked, self.roll.absent)
        arrays = {name: np.asarray(value) for name, value in values.items()}
        buffers = self.setup.model.buffers
        request = Request(task.name, self.roll.exchanges, parameters, buffers, arrays)
        check_memory(task, self.setup, request, len(asked))
        received = self.runtime.exchange(task, request, asked)
        form = task.form(self.setup, request)
        whole = not self.setup.settings.weight
        if isinstance(received, Replies):
            replies, refused = screen_stacked(received, form, whole)
        else:
            replies, refused = screen(received, form, whole)
        self.roll.exchanges += 1
        self._overflowed = sum(isinstance(reason, Overflow) for reason in refused.values())
        for client, reason in refused.items():
            self.roll.refusals[client] = f"In round {self.roll.exchanges}, {reason}."
        return replies

    def enrol(self) -> None:
        """Have each client commit its counts, before anything pooled is revealed."""
        waiting, nothing = np.arange(len(self.names)), np.empty(0)
        last = Request(EVALUATION.name, 0, nothing, nothing, {})
        check_memory(EVALUATION, self.setup, last, len(waiting))  # now, and not after training
        for _ in range(2):  # one missed deadline should not cost a site the whole run
            replies = self.ask(CENSUS, nothing, to=waiting)
            self.roll.rows[replies.senders] = replies["rows"]
            for name in replies.fields.keys() - {"rows"}:
                earlier = self.roll.totals.get(name, 0)
                self.roll.totals[name] = earlier + replies.spread(name, len(self.names))
            if not len(waiting := np.setdiff1d(waiting, replies.senders)):
                break
        self.roll.absent = waiting.tolist()
        self.require_majority(self.enrolled, len(self.names))

    @property
    def enrolled(self) -> Ints:
        """The clients that may be asked."""
        return np.delete(np.arange(len(self.names)), self.roll.absent)

    def claims(self, task: Task, positives: Floats, disproved: Collection[int] = ()) -> Claims:
        """What a task's counts of yeses say. A disproved client is left out, as one of the f."""
        roll, noise, everyone = self.roll, self.setup.noise, np.arange(len(self.names))
        there = ~np.isin(everyone, [*disproved, *roll.absent])[:, None]
        tolerate = max(self.tolerate - len(disproved), 0)
        per_entry = self.setup.strata.per_entry
        return replace(
            Claims.of(per_entry(roll.mass * there), np.where(there, positives, 0)),
            sets=Sets(tolerate, np.isin(everyone, self.anchors.trusted) | ~there[:, 0]),
            people=per_entry(roll.rows * there),
            squares=per_entry(roll.totals.get("squares", roll.rows) * there),
            min_group=self.setup.settings.min_group,
            noise=max(noise.counts(CENSUS.name, "rows"), noise.counts(task.name, "positives")),
            hidden=np.reshape(roll.totals.get("hidden", 0.0), (-1, 1)) * there,
        )

    def reference_claims(self, positives: Floats) -> Claims:
        """The same of the reference rows, as one client that nobody doubts."""
        rows, per_entry = self.anchors.reference, self.setup.strata.per_entry
        assert rows is not None
        squares = rows.mass if rows.weights is None else rows.cell_sums(rows.weights**2)
        return replace(
            Claims.of(per_entry(rows.mass), positives),
            people=per_entry(rows.counts.astype(float)),
            squares=per_entry(squares),
            min_group=0,
        )

    @property
    def known_shares(self) -> Floats | None:
        """Each entry's share of the population, if the coordinator has been given them."""
        shares = self.anchors.population
        return None if shares is None else self.setup.strata.per_entry(shares)

    def voted_label(self) -> np.intp:
        """The commonest label, by one vote for each client, which false counts cannot outweigh.

        Each pair of classes is voted on, and the one that wins most often is taken (Copeland).
        """
        held = self.setup.strata.by_label(self.roll.rows).sum(axis=1)
        return np.argmax([np.sign(np.sign(own[:, None] - held).sum(0)).sum() for own in held.T])

    def require_majority(self, replies: Sized, asked: int) -> None:
        """Stop if so many replies are missing that Byzantine clients could outvote the rest."""
        missing = asked - len(replies)
        if missing > self.tolerate and len(replies) <= 2 * self.tolerate:
            refusals = self.roll.refusals
            reasons = " ".join(f"{self.names[i]}: {why}" for i, why in refusals.items())
            raise (Diverged if self._overflowed > self.tolerate else RunError)(
                f"Only {len(replies)} of {asked} clients gave a usable reply, and tolerating "
                f"{self.tolerate} takes {2 * self.tolerate + 1}. {reasons}"
            )

    def random(self, *purpose: str | int) -> np.random.Generator:
        """A generator for this purpose in this round."""
        return generator(self.setup.settings.seed, "server", self.roll.exchanges, *purpose)

    def unforeseeable(self) -> int:
        """A seed that no site can work out, as it could from the run's. A simulation's repeats."""
        return (
            int(self.random("secret").integers(2**52)) if self.simulated else secrets.randbits(52)
        )

    def adopt_buffers(self, buffers: Floats) -> None:
        """Use these running statistics from now on."""
        self.setup = replace(self.setup, model=self.setup.model.with_buffers(buffers))
