"""The coordinator's side of a run, the same in a simulation and in a deployment."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fairhold.arrays import Bools
from fairhold.coordinator.assessment import assess, observe
from fairhold.data.cohort import Cohort
from fairhold.data.population import read_population
from fairhold.data.reference import read_reference
from fairhold.errors import InputError, unknown
from fairhold.federation.checkpoint import Checkpoint
from fairhold.federation.loop import OnProgress, run_rounds
from fairhold.federation.messages import Setup, Task
from fairhold.federation.server import Anchors, Roll, Runtime, Server
from fairhold.federation.tasks import CENSUS, COMMON_TASKS
from fairhold.methods import build_method, check_classes
from fairhold.models import build_model
from fairhold.objectives.strata import BINARY
from fairhold.privacy.noise import noise_of
from fairhold.privacy.settings import PrivacySettings
from fairhold.result import TARGET_SETTINGS, Result
from fairhold.schema.definition import Schema
from fairhold.schema.labels import class_index
from fairhold.settings import Settings
from fairhold.storage import pack
from fairhold.tables.files import read_table
from fairhold.trained import TrainedModel


@dataclass(frozen=True)
class Run:
    """A finished run."""

    result: Result
    model: TrainedModel


@dataclass
class _WaryServer(Server):
    """Looks at the census while the rest of a privacy budget can still be saved."""

    warn: Callable[[str], None] | None = None

    def enrol(self) -> None:
        super().enrol()
        if self.warn and (warnings := self.shortfall()):
            self.warn(*warnings)

    def shortfall(self) -> list[str]:
        if not self.setup.constraints:
            return []
        settings, strata = self.setup.settings, self.setup.strata
        rows = strata.per_entry(self.roll.rows.sum(axis=0))
        needed = self.setup.noise.rows_needed(len(self.enrolled) * strata.classes, settings.max_gap)
        groups = np.concatenate([members @ rows for members in self.setup.comparisons])
        fewest = groups[groups >= settings.min_group].min(initial=groups.max())
        if fewest >= needed:
            return []
        return [
            f"The privacy budget is too small for these clients to meet a gap of "
            f"{settings.max_gap:g}. At this ε each group needs about {needed:,} training rows, and "
            f"one has about {fewest:,.0f}. Raise --privacy-epsilon or --max-gap."
        ]


def tasks_of(settings: Settings) -> tuple[Task, ...]:
    """All that a run with these settings may ask of a client."""
    method = build_method(settings)
    return (*method.tasks, *method.exact_tasks, *COMMON_TASKS)


def check_settings(settings: Settings, names: Collection[str] | None = None) -> None:
    """Refuse a slip before any client is asked, since what they send cannot be taken back."""
    _refuse_stray_options(settings)
    PrivacySettings.of(settings).check(
        settings.method, build_method(settings).tasks, settings.model
    )
    if names is not None:
        _check_trust(settings, names)
        for path in filter(None, (settings.population, settings.reference)):
            read_table(Path(path), settings.encoding)


def make_setup(settings: Settings, schema: Schema, module: Any = None) -> Setup:
    """What the coordinator and every client derive from the settings and the schema."""
    _refuse_stray_options(settings)
    check_classes(settings, schema.strata)
    if not schema.sensitive:
        _refuse_target(settings)
    if settings.select or settings.cost != 1:
        schema.strata.require_binary("--select" if settings.select else "--cost")
    if settings.min_ratio and settings.favourable is None and len(schema.classes) > BINARY:
        raise InputError("--min-ratio needs the class that people want. Name it with --favourable.")
    model = build_model(settings.model, schema, device=settings.device, module=module)
    frequencies = np.asarray(schema.frequencies)
    return Setup(
        settings,
        schema.strata,
        model,
        schema.width,
        schema.dense_width,
        frequencies,
        noise_of(PrivacySettings.of(settings), tasks_of(settings), model, frequencies),
        1 if settings.favourable is None else class_index(settings.favourable, schema.classes),
    )


def coordinate(
    settings: Settings,
    setup: Setup,
    schema: Schema,
    runtime: Runtime,
    names: tuple[str, ...],
    *,
    progress: OnProgress | None = None,
    checkpoint: Path | None = None,
    save_interval: float = 0.0,
    data_hashes: Mapping[str, str] | None = None,
    attackers: Bools | None = None,
    server_data: Cohort | None = None,
    warn: Callable[[str], None] | None = None,
) -> Run:
    """Train and assess a model, once the schema is agreed.

    Only a simulation has `attackers`, which choose the rows that are scored and never reach the
    method, or `server_data`. `warn` is told, before the first round, if noise swamps the target.
    """
    hashes = dict(data_hashes or {})
    method = build_method(settings)
    if method.server_rows and server_data is None:
        raise InputError(f"{settings.method} needs trusted rows at the server, which has none.")
    anchors = _anchors(settings, schema, names)
    roll = Roll(np.zeros((len(names), len(setup.strata))), exchanges=1)  # the schema took one
    tolerate = settings.tolerated(len(names))
    server = _WaryServer(
        setup, runtime, names, tolerate, roll, anchors, server_data, attackers is not None, warn
    )

    saved = None
    if checkpoint:
        digest = hashlib.sha256(pack((settings, schema, names, hashes, anchors))).hexdigest()
        saved = Checkpoint(checkpoint, digest, save_interval)
    course = run_rounds(
        method, server, partial(observe, server, next(iter(method.tasks), CENSUS)), progress, saved
    )
    findings = method.finish(course.state, server)
    result = assess(settings, server, course, findings, attackers, schema.classes)
    return Run(
        msgspec.structs.replace(
            result, notes=[*schema.notes, *server.shortfall(), *result.notes], data_hashes=hashes
        ),
        TrainedModel(
            schema,
            settings.model,
            server.setup.model,
            course.state.parameters,
            findings.calibration,
            None if settings.favourable is None else setup.favourable,
        ),
    )


def _check_trust(settings: Settings, names: Collection[str]) -> None:
    for name in settings.trust:
        if name not in names:
            raise unknown("client", name, names)


def _anchors(settings: Settings, schema: Schema, names: tuple[str, ...]) -> Anchors:
    _check_trust(settings, names)
    anchors = Anchors(trusted=tuple(map(names.index, settings.trust)))
    if settings.population:
        shares = read_population(Path(settings.population), schema, settings.encoding)
        anchors = replace(anchors, population=shares)
    if settings.reference:
        rows, labelled = read_reference(
            settings.reference, schema, settings.encoding, settings.weight
        )
        anchors = replace(anchors, reference=rows, labelled=labelled)
    return anchors


def _refuse_target(settings: Settings) -> None:
    """A setting about groups, in a run with none, shows that --sensitive was forgotten."""
    usual = Settings(max_gap=1.0) if settings.max_gap == 1 else Settings()
    for name in (*TARGET_SETTINGS, "intersections", "population", "reference"):
        if getattr(settings, name) != getattr(usual, name):
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} is about groups. Name them with --sensitive.")


def _refuse_stray_options(settings: Settings) -> None:
    named = [*settings.method.split("+"), *(settings.attack or "").split("+")]
    for key in settings.options:
        if not any(key.startswith(f"{name}.") for name in named):
            raise unknown(
                "method or attack in this run called", key.rpartition(".")[0] or key, named
            )
