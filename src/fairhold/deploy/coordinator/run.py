"""A deployed run: agree the schema with the sites, then coordinate as a simulation does."""

import dataclasses
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from fairhold.coordinator.training import Run, check_settings, coordinate, make_setup
from fairhold.data.datasets import with_defaults
from fairhold.deploy.coordinator.consortium import Consortium
from fairhold.deploy.coordinator.runtime import FlowerRuntime
from fairhold.deploy.policy import for_sites
from fairhold.deploy.protocol import Delivery, Terms, digest
from fairhold.deploy.transport.grid import open_grid
from fairhold.errors import InputError, RunError
from fairhold.federation.loop import OnProgress
from fairhold.methods import build_method
from fairhold.privacy.settings import PrivacySettings
from fairhold.schema.agreement import agree
from fairhold.schema.definition import Schema
from fairhold.schema.summary import Summary
from fairhold.settings import Settings
from fairhold.storage import load_record, save_record

VERSION = 2
PLAN_FILE = "checkpoint.plan"


@dataclass(frozen=True)
class Outset:
    """What a resumed run needs beside its checkpoint. Sites know the run by its token."""

    run: str
    settings: Settings
    names: tuple[str, ...]
    schema: Schema
    notes: list[str]


def train(
    consortium: Consortium,
    settings: Settings,
    checkpoint: Path,
    *,
    deadline: float,
    report: Callable[[str], None],
    progress: OnProgress | None = None,
    warn: Callable[[str], None] | None = None,
) -> Run:
    """Train with the enrolled sites, or carry on from `checkpoint`, which is saved every step."""
    settings = consortium.policy.fill(with_defaults(settings))
    roster = consortium.members()
    names, tolerate = tuple(roster), settings.tolerated(len(roster))
    if build_method(settings).server_rows:
        raise InputError(f"{settings.method} needs rows at the coordinator, which holds none.")
    if settings.method == "oracle":
        raise InputError("oracle must be told who is honest, which only a simulation knows.")
    check_settings(settings, names)
    privacy = PrivacySettings.of(settings)
    plan_file = checkpoint.with_name(PLAN_FILE)
    # A private run has spent budget from its summaries on, so it resumes even before a step.
    begun = checkpoint.exists() or (privacy.privacy_epsilon and plan_file.exists())
    plan = _resume(plan_file, settings, names) if begun else None
    run, settings = (plan.run, plan.settings) if plan else (secrets.token_hex(16), settings)
    if privacy.privacy_epsilon:
        report(f"This run spends ε = {privacy.privacy_epsilon:g} of each site's privacy budget.")
    terms = Terms(for_sites(settings), tolerate)
    with open_grid(consortium) as grid:
        runtime = FlowerRuntime(grid, consortium.key, roster, run, terms, deadline, report)
        if plan is None:
            asked = runtime.summaries() if privacy.needs_summaries else {}
            summaries, notes = _usable(asked, tolerate)
            with privacy.explaining_no_schema():
                plan = Outset(run, settings, names, agree(summaries, settings, tolerate), notes)
            save_record(plan_file, "plan", VERSION, plan)
        runtime.terms = replace(terms, schema=plan.schema)
        setup = make_setup(settings, plan.schema)
        done = coordinate(
            settings,
            setup,
            plan.schema,
            runtime,
            names,
            progress=progress,
            checkpoint=checkpoint,
            warn=warn or report,
        )
        _deliver(done, runtime)
    return Run(replace(done.result, notes=[*plan.notes, *done.result.notes]), done.model)


def _deliver(run: Run, runtime: FlowerRuntime) -> None:
    model, result = run.model.to_bytes(), run.result
    deliveries = {
        each.name: Delivery(model, result.verdict, each.excluded) for each in result.clients
    }
    for name, reason in runtime.deliver(deliveries).items():
        runtime.report(f"{name} did not receive the model: {reason}.")


def _resume(path: Path, settings: Settings, names: tuple[str, ...]) -> Outset:
    plan = load_record(path, "plan", VERSION, Outset) if path.exists() else None
    if plan and plan.settings.protect is None:
        plan = _from_format_1(plan, settings, path)
        settings = replace(settings, model=plan.settings.model)  # the default was another
    if not plan or (plan.settings, plan.names) != (settings, names):
        raise InputError(
            f"{path.parent} holds an unfinished run with other settings or sites. Repeat that run "
            "to finish it, or delete its checkpoint, or choose another folder."
        )
    return plan


def _from_format_1(plan: Outset, settings: Settings, path: Path) -> Outset:
    """Sites logged it in another protocol, so it goes on under a new token."""
    if plan.settings.privacy_epsilon:
        raise InputError(
            f"{path.parent} holds a private run on an earlier fairhold's schedule, which cannot go "
            "on. The sites' ledgers keep what it spent. Choose another folder."
        )
    today = replace(plan.settings, protect=settings.protect, certify=settings.certify)
    return dataclasses.replace(plan, run=digest(plan.run), settings=today)


def _usable(replies: dict[str, Summary | str], tolerate: int) -> tuple[list[Summary], list[str]]:
    """The summaries that came, if they are enough, and a note on each one that did not."""
    # Sites are compared under the names that they signed with. Noisy summaries are not compared.
    summaries = [
        replace(reply, client=reply.client and name)
        for name, reply in replies.items()
        if isinstance(reply, Summary)
    ]
    notes = [
        f"{name} did not describe its table: {reply}."
        for name, reply in replies.items()
        if isinstance(reply, str)
    ]
    if len(notes) > tolerate and len(summaries) <= 2 * tolerate:
        raise RunError(
            f"Only {len(summaries)} of {len(replies)} sites can take part, and tolerating "
            f"{tolerate} takes {2 * tolerate + 1}.\n" + "\n".join(notes)
        )
    return summaries, notes
