"""Scenes for trying an attack on given vectors, or on a small federation's clients."""

import numpy as np
from clinics import patients, sites_of

from fairhold.attacks import build_attack
from fairhold.attacks.tools.adversary import Adversary
from fairhold.coordinator.training import make_setup
from fairhold.federation.messages import Clients, Field, Request, Role, Task
from fairhold.simulation import Split

HONEST = np.array([[0.0, 0], [1, 0], [0, 2], [3, 3]])
NAMES = tuple("abcdefg")


def clients_of(count, **changes):
    changes = {"model": "logistic"} | changes
    split = Split(sites_of(patients(300 * count, sites=NAMES[:count]), **changes))
    schema, cohort, held_out = split.encode(split.summaries, 0)
    return Clients(make_setup(split.sites.settings, schema), cohort, held_out)


def adversary_of(clients, attackers):
    attack = build_attack(clients.setup.settings)
    return Adversary(attack, clients, np.array(attackers), len(attackers))


def ask(adversary, task, parameters, round=1, **values):
    values = {"threshold": np.array(0.0)} | values
    request = Request(task.name, round, parameters, np.empty(0), values)
    return adversary.respond(task, adversary.clients, request)


def echo(vectors, role=Role.UPDATE):
    """A task whose honest answer is these vectors."""
    form = {"vectors": Field(vectors.shape[1:], role)}
    return Task("echo", lambda setup, request: form, lambda clients, request: {"vectors": vectors})


def crafted(attack, honest=HONEST, own=((10.0, -10.0),), role=Role.UPDATE, **changes):
    """What attackers send in place of `own`, beside these honest vectors."""
    vectors = np.concatenate([honest, own])
    clients = clients_of(len(vectors), attack=attack, **changes)
    adversary = adversary_of(clients, range(len(honest), len(vectors)))
    sent = ask(adversary, echo(vectors, role), np.zeros(2))["vectors"]
    assert np.array_equal(sent[: len(honest)], honest)
    return sent[len(honest) :]
