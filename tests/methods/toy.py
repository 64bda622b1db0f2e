"""Small federations, run through the real loop, screening and local runtime."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from clinics import plain_schema

from fairhold.arrays import sigmoid
from fairhold.data.cohort import Cohort
from fairhold.federation.local import LocalRuntime
from fairhold.federation.loop import run_rounds
from fairhold.federation.messages import Clients, Setup
from fairhold.federation.server import Roll, Server
from fairhold.methods import METHODS, build_method
from fairhold.metrics import gaps
from fairhold.models import build_model
from fairhold.objectives.strata import Attribute, Strata
from fairhold.schema.features import Features
from fairhold.settings import parse_settings

X = np.array([[0, 0], [1, 0], [0, 2], [3, 3], [10, -10]], float)
WIDTH, DENSE = 5, 3
PIPELINES = [
    f"{name}+median" if name in ("bucketing", "nnm", "arc") else name
    for name in METHODS
    if name not in ("stratified", "oracle", "constant")
]


def biased_rows(sizes, groups=2, seed=0):
    """Rows in which the first feature stands in for the group, and the label leans on it."""
    random, rows = np.random.default_rng(seed), sum(sizes)
    client = np.repeat(np.arange(len(sizes)), sizes)
    group = random.integers(groups, size=rows)
    dense = random.normal(size=(rows, DENSE))
    dense[:, 0] = 0.5 * dense[:, 0] + np.linspace(-1, 1, groups)[group]
    label = random.random(rows) < sigmoid(dense @ [0.8, 2, 1] - 0.5)
    codes = random.integers(DENSE, WIDTH, (rows, 1), np.int32)
    features = Features(dense.astype(np.float32), codes, WIDTH)
    names = tuple(f"site {each}" for each in range(len(sizes)))
    return Cohort.gather(features, client, 2 * group + label, names, 2 * groups)


def setup_of(method, groups=2, **values):
    settings = parse_settings({"method": method, "model": "logistic", **values})
    attribute = Attribute("group", tuple("abcdef"[:groups]), np.arange(2 * groups) // 2)
    model = build_model(settings.model, plain_schema(WIDTH, DENSE))
    frequencies = np.r_[np.ones(DENSE), 0.5, 0.5]
    return Setup(settings, Strata((attribute,)), model, WIDTH, DENSE, frequencies)


@dataclass
class Trained:
    state: Any
    findings: Any
    server: Server
    clients: Clients
    notes: list

    @property
    def influence(self):
        return self.state.influence / self.state.influence.sum()

    def counts(self):
        cohort = self.clients.cohort
        logits = self.clients.setup.model.logits(self.state.parameters, cohort.features)
        return cohort.counts.sum(axis=0), cohort.cell_sums(logits >= 0).sum(axis=0)

    @property
    def accuracy(self):
        return gaps.accuracy(*self.counts())

    @property
    def gap(self):
        return gaps.largest_gap(*self.counts(), self.clients.setup.comparisons)


def train(method, cohort=None, *, alter=None, checkpoint=None, progress=None, **values):
    """`alter(task name, request, fields)` may change the replies before they are screened."""
    cohort = cohort or biased_rows([150] * 8)
    groups = cohort.counts.shape[1] // 2
    setup = setup_of(method, groups, **values)
    clients = Clients(setup, cohort, biased_rows([40] * len(cohort.names), groups, seed=2))

    def respond(task, clients, request):
        fields = {name: np.array(value) for name, value in task.answer(clients, request).items()}
        if alter:
            alter(task.name, request, fields)
        return fields

    built = build_method(setup.settings)
    server = Server(
        setup,
        LocalRuntime(clients, respond),
        cohort.names,
        setup.settings.tolerated(len(cohort.names)),
        Roll(np.zeros(cohort.counts.shape)),
        data=biased_rows([built.server_rows], groups, seed=1) if built.server_rows else None,
    )
    course = run_rounds(built, server, progress=progress, checkpoint=checkpoint)
    return Trained(course.state, built.finish(course.state, server), server, clients, course.notes)


def scripted(method, updates, rows=None, *, rounds=1, **values):
    """Clients that send these updates, and declare these rows. `fields` adds other replies."""
    updates, extra = np.array(updates, float), values.pop("fields", {})
    updates = updates.reshape(len(updates), -1)

    def alter(task, request, fields):
        if task == "census":
            fields["rows"][:] = 25
            if rows is not None:
                fields["rows"][:] = np.reshape(rows, (len(updates), -1)) / (
                    4 if np.ndim(rows) == 1 else 1
                )
        if task == "train":
            name, sign = ("update", 1) if "update" in fields else ("gradient", -1)
            fields[name][:] = 0
            fields[name][:, : updates.shape[1]] = sign * updates
            for name, value in extra.items():
                fields[name][:] = value

    return train(method, biased_rows([20] * len(updates)), alter=alter, rounds=rounds, **values)


def step(method, updates, rows=None, **values):
    """The first two parameters after such a run, which starts at zero."""
    return scripted(method, updates, rows, **values).state.parameters[:2]
