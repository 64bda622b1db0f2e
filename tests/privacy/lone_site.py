"""One private site, with noise that tests can seed, watch or replay."""

from dataclasses import dataclass, field

import numpy as np

from fairhold.coordinator.training import make_setup, tasks_of
from fairhold.data.sites import sites_from_frame
from fairhold.data.summaries import summarise
from fairhold.federation.messages import Clients, Request
from fairhold.privacy.curator import Curator
from fairhold.privacy.gaussian import Gaussian
from fairhold.privacy.plan import Plan
from fairhold.privacy.rows import encode_privately, offer_by_name
from fairhold.privacy.settings import PrivacySettings
from fairhold.schema.agreement import agree
from fairhold.settings import Settings

TASKS = {task.name: task for task in tasks_of(Settings()) if task.shares}


def seeded(seed=0):
    return Gaussian(np.random.default_rng(seed).bytes)


@dataclass(frozen=True)
class Watched(Gaussian):
    """Keeps each exact figure with its deviation. It can replay what another one released."""

    calls: list = field(default_factory=list)
    replay: "Watched | None" = None

    def add(self, values, deviation):
        noisy = super().add(values, deviation)
        if self.replay:
            noisy = self.replay.calls[len(self.calls)][2]
        self.calls.append((np.array(values, float), deviation, noisy))
        return noisy


def cost_between(first, second):
    """What the two sequences of releases cost, if their tables are neighbours."""
    pairs = zip(first.calls, second.calls, strict=True)
    return sum(np.sum((a - b) ** 2) / deviation**2 for (a, deviation, _), (b, _, _) in pairs)


def settings_for(**changes):
    values = {"label": "ill", "sensitive": ("sex",), "clients": 1, "privacy_epsilon": 3.0}
    values["model"] = "logistic"
    return Settings(**values | {"drop": ("site",)} | changes)


def curator_of(settings, noise):
    return Curator(settings=PrivacySettings.of(settings), tasks=tasks_of(settings), noise=noise)


def curator_for(noise=None, **changes):
    return curator_of(settings_for(**changes), noise or seeded())


def plan_for(**changes):
    return Plan.of(PrivacySettings.of(settings_for(**changes)), TASKS.values())


def sites_of(frame, **changes):
    return offer_by_name(sites_from_frame(frame, settings_for(**changes)))


def exact_schema(frame):
    return agree(summarise(sites_from_frame(frame, settings_for())), settings_for(), 0)


def clients_of(sites, schema):
    return Clients(make_setup(sites.settings, schema), *encode_privately(sites, schema))


def ask(guard, clients, task, parameters=0.0, threshold=0.0):
    parameters = np.broadcast_to(parameters, clients.setup.model.size).astype(float)
    request = Request(task, 0, parameters, np.empty(0), {"threshold": np.array(threshold)})
    return guard.respond(TASKS[task], clients, request)
