"""From the clients' last counts to the result: what was measured, and what was established."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from fairhold.arrays import Bools, Floats, ratio
from fairhold.coordinator.measurement import logit_grid, measure
from fairhold.coordinator.verdict import judge, refutation
from fairhold.federation.loop import Course
from fairhold.federation.messages import Replies, Task
from fairhold.federation.method import Findings, State
from fairhold.federation.server import Server
from fairhold.federation.tasks import EVALUATION
from fairhold.metrics import gaps
from fairhold.metrics.belief import as_reported, is_missed
from fairhold.metrics.bound import Claims
from fairhold.metrics.clients import scarce_groups
from fairhold.metrics.evaluation import Reading
from fairhold.metrics.guarantee import Guarantee, establish
from fairhold.objectives.strata import BINARY
from fairhold.provenance import today, versions
from fairhold.result import ClientRecord, Progress, Result, Verdict
from fairhold.settings import Settings

SELDOM = 1.645
"""The deviations that Gaussian noise falls short by one time in twenty."""


@dataclass(frozen=True)
class Tally:
    """The predicted positives that clients reported for one model, beside their enrolled rows."""

    server: Server
    positives: Floats
    """NaN for a client that did not report."""
    excluded: list[int]
    claims: Claims
    """What the bound is taken over."""

    @classmethod
    def of(
        cls,
        server: Server,
        task: Task,
        positives: Floats,
        excluded: list[int],
        disproved: Sequence[int] = (),
    ) -> "Tally":
        """From a task's counts."""
        return cls(server, positives, excluded, server.claims(task, positives, disproved))

    @cached_property
    def answered(self) -> Bools:
        """The clients whose counts are possible at all."""
        rows = self.server.setup.strata.per_entry(self.server.roll.mass)
        return np.asarray((self.positives <= rows).all(axis=1))

    @cached_property
    def kept(self) -> Bools:
        """The clients whose counts the estimate believes."""
        return self.answered & ~np.isin(np.arange(len(self.positives)), self.excluded)

    def kept_without(self, doubted: Sequence[int]) -> Bools:
        """The kept clients, less these."""
        return self.kept & ~np.isin(np.arange(len(self.kept)), doubted)

    def pooled(self, clients: Bools) -> tuple[Floats, Floats]:
        """Each stratum's rows and predicted positives over some clients."""
        return self.server.roll.mass[clients].sum(axis=0), self.positives[clients].sum(axis=0)

    @cached_property
    def margin(self) -> float:
        """What the estimate adds, so that even the least sure gap is seldom too low."""
        if not self.claims.noise or not self.server.setup.constraints:
            return 0.0
        rows, positives = self.pooled(self.kept)
        deviations, entries = [], self.server.setup.strata.per_entry(rows)
        for members in self.server.setup.comparisons:
            cells = self.kept.sum() * members.sum(axis=1)
            spread = cells * (1 + np.nan_to_num(gaps.rates(rows, positives, members)) ** 2)
            deviations.append(np.sqrt(np.sort(ratio(spread, (members @ entries) ** 2))[-2:].sum()))
        return float(SELDOM * self.claims.noise * max(deviations))

    def missed(self, doubted: Sequence[int]) -> bool:
        """Whether the target is missed if the other kept clients' reports are true."""
        server, kept = self.server, self.kept_without(doubted)
        rows, positives = (each[None] for each in self.pooled(kept))
        people = (kept @ self.claims.people)[None]
        claims = replace(
            Claims.of(server.setup.strata.per_entry(rows), positives),
            people=people,
            min_group=self.claims.min_group,
            shares=server.known_shares,
        )
        targets = server.setup.constraints
        return is_missed(targets, [as_reported(each, claims, self.margin) for each in targets])

    def estimate(self, doubted: Sequence[int] = ()) -> float:
        """The largest gap between groups that are not small, if the kept clients' reports are
        true, at any known population shares."""
        claims, kept = self.claims, self.kept_without(doubted)
        rows, positives = self.pooled(kept)
        if (shares := self.server.anchors.population) is not None:
            scales = self.server.setup.strata.per_entry(ratio(shares, rows))
            rows, positives = shares * (rows > 0), scales * positives
        people, comparisons = kept @ claims.people, self.server.setup.comparisons
        large = [members[members @ people >= claims.min_group] for members in comparisons]
        return min(gaps.largest_gap(rows, positives, large) + self.margin, 1.0)


def observe(server: Server, task: Task, state: State) -> Progress:
    """One round's line in the history."""
    assert state.positives is not None
    tally = Tally.of(server, task, state.positives, list(state.excluded), state.disproved)
    accuracy = gaps.accuracy(*tally.pooled(tally.kept))
    if not server.setup.constraints:
        return Progress(server.roll.exchanges, gaps.defined(accuracy), None, 1.0)
    on_gaps = [each for each in server.setup.constraints if each.favourable is None]
    return Progress(
        server.roll.exchanges,
        gaps.defined(accuracy),
        gaps.defined(tally.estimate()),
        establish(on_gaps, tally.claims).gap,
    )


def assess(
    settings: Settings,
    server: Server,
    course: Course,
    findings: Findings,
    attackers: Bools | None,
    classes: Sequence[str],
) -> Result:
    """Do the last exchange, on the model to be saved, and draw up the result."""
    setup, state, clients = server.setup, course.state, len(server.names)
    replies = server.ask(EVALUATION, state.parameters)
    last = replies.spread("positives", clients, np.nan)
    never_used = [client for client in server.roll.refusals if not state.influence[client]]
    tally = Tally.of(server, EVALUATION, last, [*state.excluded, *never_used], state.disproved)
    verdict, estimate, own, new, doubted = _fairness(tally, replies, findings, state)
    refuted = [] if findings.constant else refutation(server, state.disproved)

    # A simulation knows who is honest, and is scored on their rows whatever the method kept.
    scored = tally.kept if attackers is None else tally.answered & ~attackers
    reading = Reading(
        setup.strata,
        settings.metrics,
        setup.favourable if len(classes) == BINARY or settings.favourable else None,
        small_groups=own.small_groups,
        grid=logit_grid(findings.calibration),
        classes=classes,
    )
    exact = attackers is not None and settings.protect is False
    measured = measure(
        server, replies, scored, state.influence, reading, noise=tally.claims.noise, exact=exact
    )
    notes = [*refuted, *course.notes, *findings.notes, *_notes(server, tally), *measured.notes]
    if attackers is None and tally.excluded:
        notes.append("Accuracy and gaps are on the rows of the clients that were kept.")
    people = setup.strata.by_answer(tally.claims.people)[..., 0]
    evaluation = measured.held_out or measured.training
    return Result(
        accuracy=evaluation.accuracy.value,
        auc=evaluation.scores.auc if evaluation.scores else None,
        recall=evaluation.recall.value if evaluation.recall else None,
        precision=evaluation.precision.value if evaluation.precision else None,
        positive_rate=evaluation.positive_rate.value if evaluation.positive_rate else None,
        gaps=evaluation.gaps(settings.metrics),
        evaluated_on="held-out" if measured.held_out else "training",
        estimate=gaps.defined(estimate),
        bound=own.gap,
        new_bound=new.gap if new else None,
        ratio_bound=own.ratio,
        new_ratio_bound=new.ratio if new else None,
        small_groups=own.small_groups,
        scarce_groups=scarce_groups(people, tally.claims.sets, reading),
        rests_on=[server.names[client] for client in doubted],
        verdict=verdict,
        rounds=server.roll.exchanges,
        tolerate=server.tolerate,
        clients=_with_standing(measured.clients, tally, state, attackers),
        absent={server.names[client]: "it never enrolled" for client in server.roll.absent},
        evaluation=evaluation,
        training=measured.training,
        thresholds=measured.thresholds,
        history=course.history,
        details=findings.details,
        notes=notes,
        settings=settings,
        date=today(),
        versions=versions(),
    )


def _fairness(
    tally: Tally, replies: Replies, findings: Findings, state: State
) -> tuple[Verdict, float, Guarantee, Guarantee | None, Sequence[int]]:
    """The verdict, the estimate, both guarantees, and the clients that the verdict rests on."""
    if not tally.server.setup.constraints:
        return "unmeasured", np.nan, Guarantee(1.0, None, False, {}), None, ()
    own, new, certified = judge(tally.server, tally.claims, replies, findings, state)
    doubted = () if own.met else findings.limited[: tally.claims.sets.tolerate]
    estimate = 0.0 if findings.constant else tally.estimate(doubted)
    if certified:
        return "certified", estimate, own, new, ()
    verdict: Verdict = "unverified" if own.met or not tally.missed(doubted) else "missed"
    return verdict, estimate, own, new, doubted


def _with_standing(
    records: list[ClientRecord], tally: Tally, state: State, attackers: Bools | None
) -> list[ClientRecord]:
    known = (state.excluded, state.evidence, tally.server.roll.refusals)
    return [
        msgspec.structs.replace(
            record,
            attacker=attackers is not None and bool(attackers[client]),
            excluded=client in tally.excluded,
            reason=" ".join(each[client] for each in known if each.get(client)) or None,
        )
        for client, record in enumerate(records)
    ]


def _notes(server: Server, tally: Tally) -> list[str]:
    notes = server.setup.noise.notes(tally.margin)
    absent = [server.names[client] for client in server.roll.absent]
    silent = [
        name
        for name, answered in zip(server.names, tally.answered, strict=True)
        if not answered and name not in absent
    ]
    if absent:
        notes.append(f"Never enrolled, so in neither the model nor the bound: {', '.join(absent)}.")
    if silent:
        notes.append(
            f"No usable last counts came from {', '.join(silent)}. The bound gives their "
            "enrolled rows the worst predictions, and the other figures leave them out."
        )
    if server.anchors.population is not None:
        notes.append("The estimate weighs each stratum by its given share of the population.")
    return notes
