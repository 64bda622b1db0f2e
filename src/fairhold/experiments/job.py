"""One run of an experiment, and what is kept of it."""

import hashlib
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from fairhold.arrays import Bools
from fairhold.attacks import build_attack
from fairhold.data.sites import Sites
from fairhold.errors import InputError, RunError
from fairhold.experiments.lab import OwnScales, lab_sites
from fairhold.experiments.reference import WithReference
from fairhold.experiments.setups import load_with_outlier
from fairhold.methods import build_method
from fairhold.models import MODELS
from fairhold.objectives.strata import combination_of, label_of
from fairhold.plugins import find
from fairhold.result import Result
from fairhold.schema.groups import parse_spec
from fairhold.settings import Settings
from fairhold.simulation import Split, data_settings, draw_attackers, simulate
from fairhold.storage import pack, unpack

Shares = Literal["none", "honest", "all"]

BEHAVE = "fairhold.attacks:Attack"
"""The attack that changes nothing: its attackers take part honestly, and are not scored."""


class Job(msgspec.Struct, frozen=True):
    """A run's settings, with what only a simulation can add to them."""

    settings: Settings
    outlier: dict[str, tuple[str, ...]] = {}
    """The rows of an outlier site, as `setups.Outlier` describes them."""
    shares: Shares = "none"
    """Whose true shares of the strata the server is given, as `--population` would."""
    outlier_attacks: bool = False
    """Whether the outlier site is the first to be drawn as an attacker."""
    lab_split: bool = False
    """Whether Adult is split as in `lab.lab_sites`."""
    own_scales: bool = False
    """Whether each client standardises its own columns, in place of the schema's one scale."""
    reference_rows: int = 0
    """How many honest rows the server is given without labels, as `--reference` would."""

    @property
    def split(self) -> "Job":
        """The part that decides the clients' rows. Jobs that share it share the loading."""
        own, settings = self.settings, Settings(**data_settings(self.settings))
        if self.reference_rows and own.attack:  # they come from the honest clients alone
            settings = replace(
                settings, attack=BEHAVE, attackers=own.attackers, tolerate=own.tolerate
            )
        return replace(self, settings=settings, shares="none")

    @property
    def named(self) -> Settings:
        """The part that names code, and so is right or wrong whatever the other settings are."""
        own = self.settings
        return Settings(method=own.method, attack=own.attack, model=own.model, options=own.options)

    def load(self) -> Sites:
        """The clients, with their rows."""
        if self.lab_split:
            return lab_sites(self.settings)
        place = None
        if self.outlier_attacks:
            alone = replace(self.settings, attack=BEHAVE, attackers=1)
            place = int(draw_attackers(alone, alone.clients).argmax())
        return load_with_outlier(self.settings, self.outlier, place)


class Record(msgspec.Struct, frozen=True):
    """How a job ended: with a result, or with an error."""

    job: Job
    result: Result | None = None
    model_sha256: str | None = None
    error: str | None = None
    traceback: str | None = None
    seconds: float = 0.0
    """Processor time, which is all that differs between two runs of one job."""


def check_names(settings: Settings) -> None:
    """Refuse a method, attack, model or option that does not exist, without touching the data."""
    build_method(settings)
    build_attack(settings)
    find("model", settings.model, MODELS)


def run_job(job: Job, stamp: str) -> Record:
    """Train, and turn any failure into a record. `stamp` changes whenever the job's tables do."""
    started = time.process_time()
    try:
        split = _split(pack(job.split), stamp)
        with _anchored(job, split) as settings:
            run = simulate(settings, sites=split)
    except (InputError, RunError) as error:
        return Record(job, error=str(error))
    except (Exception, SystemExit) as error:  # A user's rule may raise anything.
        summary = f"{type(error).__name__}: {error}"
        return Record(job, error=summary, traceback=traceback.format_exc())
    given = job.settings
    settings = replace(run.result.settings, population=given.population, reference=given.reference)
    return Record(
        job,
        replace(run.result, settings=settings),
        hashlib.sha256(run.model.parameters.tobytes()).hexdigest(),
        seconds=time.process_time() - started,
    )


@lru_cache(maxsize=1)
def _split(packed: bytes, stamp: str) -> Split:
    job = unpack(packed, Job)
    sites = job.load()
    if job.reference_rows:
        honest = ~draw_attackers(job.settings, len(sites.names))
        return WithReference(sites, honest, job.reference_rows)
    return (OwnScales if job.own_scales else Split)(sites)


@contextmanager
def _anchored(job: Job, split: Split) -> Iterator[Settings]:
    """The settings, with files for the job's anchors, which then take the path that a user's do."""
    tables, sites = {}, split.sites
    if isinstance(split, WithReference):
        tables["reference"] = split.reference
    if job.shares != "none":
        counted = ~sites.held_out
        if job.shares == "honest":
            counted &= ~draw_attackers(job.settings, len(sites.names))[sites.client]
        tables["population"] = population_table(sites, counted)
    with TemporaryDirectory() as folder:
        paths = {name: str(Path(folder, f"{name}.parquet")) for name in tables}
        for name, table in tables.items():
            table.write_parquet(paths[name])
        yield replace(job.settings, **paths)


def population_table(sites: Sites, counted: Bools) -> pl.DataFrame:
    """How many of the counted rows each stratum has, in the form that `--population` reads."""
    settings, rows = sites.settings, []
    for source, part in sites.parts():
        strata, classes = source.stratum[counted[part]], len(source.classes)
        for stratum, count in zip(*np.unique(strata, return_counts=True), strict=True):
            groups = source.membership.combinations[combination_of(stratum, classes)]
            rows.append((*groups, source.classes[label_of(stratum, classes)], int(count)))
    columns = [*(parse_spec(spec)[0] for spec in settings.sensitive), settings.label or ""]
    schema = [*((name, pl.String) for name in columns), ("share", pl.Int64)]
    return pl.DataFrame(rows, schema=schema, orient="row")
