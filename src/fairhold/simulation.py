"""A whole federation in one process: split the data, agree the schema, train, assess."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from fairhold.arrays import Bools, Ints, generator
from fairhold.attacks import build_attack
from fairhold.attacks.base import Attack
from fairhold.attacks.tools.adversary import Adversary
from fairhold.coordinator.training import Run, check_settings, coordinate, make_setup, tasks_of
from fairhold.data.cohort import Cohort
from fairhold.data.sites import Sites, load_sites
from fairhold.errors import InputError
from fairhold.federation.local import LocalRuntime
from fairhold.federation.loop import OnProgress
from fairhold.federation.messages import Clients
from fairhold.methods import build_method
from fairhold.privacy.choice import guard_for
from fairhold.privacy.guard import Guard
from fairhold.privacy.settings import PrivacySettings
from fairhold.schema.agreement import agree
from fairhold.schema.definition import Schema
from fairhold.schema.summary import Summary
from fairhold.settings import DataSettings, Settings
from fairhold.storage import pack, unpack

SAVE_INTERVAL = 10.0
_DATA_SETTINGS = DataSettings.__struct_fields__


class Split:
    """Clients' tables, with the work on them that runs of any method or attack can share."""

    def __init__(self, sites: Sites, guard: Guard | None = None) -> None:
        self.guard = guard or Guard()
        self.sites = self.guard.offer(sites)
        self._encoded: dict[bytes, tuple[Schema, Cohort, Cohort]] = {}

    @cached_property
    def summaries(self) -> list[Summary]:
        """What each client says of its table."""
        return self.guard.summarise(self.sites)

    def encode(self, summaries: list[Summary], tolerate: int) -> tuple[Schema, Cohort, Cohort]:
        """The schema agreed from these summaries, and the training and held-out rows under it."""
        key = pack((summaries, tolerate))
        if key not in self._encoded:
            images = self.sites.images
            schema = agree(
                summaries, self.sites.settings, tolerate, images.format if images else None
            )
            self._encoded = {key: (schema, *self.guard.encode(self.sites, schema))}
        return self._encoded[key]


def simulate(
    settings: Settings,
    *,
    sites: Sites | Split | None = None,
    module: Any = None,
    progress: OnProgress | None = None,
    checkpoint: Path | None = None,
    guard: Guard | None = None,
    warn: Callable[[str], None] | None = None,
) -> Run:
    """Train on `sites`, or else on the data that the settings name.

    `module` is a torch module to train. A `checkpoint` file is saved as the run goes and on
    Ctrl-C, and is resumed from if it exists. A run with a privacy budget saves none, since its
    noise cannot be repeated. A `guard` replaces the settings' own, for tests and benchmarks.
    """
    check_settings(settings)
    server_rows = build_method(settings).server_rows
    attack = build_attack(settings) if settings.attack else Attack()
    split = Split(sites) if isinstance(sites, Sites) else sites or _load(settings)
    sites = split.sites
    if sites.images:
        sites.images.check_privacy(settings)
    settings = asked = replace(settings, **data_settings(sites.settings))
    tolerate = settings.tolerated(len(sites.names))
    is_attacker = draw_attackers(settings, len(sites.names))
    attackers, honest = np.flatnonzero(is_attacker), np.flatnonzero(~is_attacker)
    oracle = settings.method == "oracle"

    privacy = PrivacySettings.of(settings)
    secret = partial(generator(settings.seed, "protection").bytes, 32)
    guard = guard or guard_for(privacy, tasks_of(settings), secret)
    if guard != split.guard:
        split = Split(sites, guard)
    summaries = split.summaries if privacy.needs_summaries else []
    if summaries and not oracle:
        summaries = attack.misdescribe(list(summaries), attackers)
    with privacy.explaining_no_schema():
        schema, cohort, held_out = split.encode(summaries, tolerate)
    server_data = _sample(cohort, honest, server_rows, settings.seed) if server_rows else None
    if oracle:
        cohort, held_out = cohort.select(honest), held_out.select(honest)
        settings = replace(settings, tolerate=0, attackers=0)
        attackers, is_attacker = attackers[:0], is_attacker[honest]

    setup = make_setup(settings, schema, module)
    clients = Clients(setup, cohort, held_out, guard.least_rows(split.sites))
    runtime, adversary = LocalRuntime(clients, guard.respond), None
    if len(attackers):
        adversary = Adversary(attack, clients, attackers, tolerate, guard.respond)
        runtime = LocalRuntime(adversary.clients, adversary.respond)
    run = coordinate(
        settings,
        setup,
        schema,
        runtime,
        cohort.names,
        progress=progress,
        checkpoint=checkpoint if guard.repeatable else None,
        save_interval=SAVE_INTERVAL,
        data_hashes=sites.hashes,
        attackers=is_attacker,
        server_data=server_data,
        warn=warn,
    )
    success = attack.success(adversary.scene, run.model.parameters) if adversary else None
    notes = list(dict.fromkeys([*sites.notes, *guard.caveats, *run.result.notes]))
    return Run(replace(run.result, attack_success=success, notes=notes, settings=asked), run.model)


def draw_attackers(settings: Settings, clients: int) -> Bools:
    """Which clients attack. It depends on the seed alone, so every method meets the same ones."""
    count = 0
    if settings.attack:
        count = settings.tolerated(clients) if settings.attackers is None else settings.attackers
        if not count and settings.attackers is None:
            raise InputError("An attack needs attackers, and none are tolerated: set --attackers.")
    return np.asarray(generator(settings.seed, "attackers").permutation(clients) < count)


def data_settings(settings: Settings) -> dict[str, Any]:
    """The settings that decide the split. Runs that agree on them can share a `Split`."""
    return {name: getattr(settings, name) for name in _DATA_SETTINGS}


def _load(settings: Settings) -> Split:
    files = [Path(name) for name in (*settings.data, settings.schema) if name]
    stamps = tuple(
        (file.resolve(), file.stat().st_size, file.stat().st_mtime_ns)
        for file in files
        if file.exists()
    )
    return _load_once(pack(Settings(**data_settings(settings))), stamps)


@lru_cache(maxsize=1)
def _load_once(settings: bytes, file_stamps: object) -> Split:
    """Sweeps run many methods on one split. The stamps keep an edited file from being missed."""
    return Split(load_sites(unpack(settings, Settings)))


def _sample(cohort: Cohort, honest: Ints, rows: int, seed: int) -> Cohort:
    """A copy of some honest rows, so that methods with server data train on the same split."""
    candidates = np.flatnonzero(np.isin(cohort.client, honest))
    chosen = generator(seed, "server data").permutation(candidates)[:rows]
    return cohort.with_rows(chosen, np.zeros_like(chosen), cohort.stratum[chosen], ("server",))
