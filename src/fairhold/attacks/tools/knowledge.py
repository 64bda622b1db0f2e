"""What attackers work out from the scene, whichever attack they mount."""

import numpy as np

from fairhold.arrays import Bools, Floats, Ints, ratio
from fairhold.attacks.base import Scene
from fairhold.errors import unknown
from fairhold.federation.messages import Field, Request, Role, Task
from fairhold.schema.features import Features

DECLARED_ROWS = "attack.declared_rows"


def fields_of(scene: Scene, task: Task, request: Request, *roles: Role) -> dict[str, Field]:
    """The fields of this exchange that have one of these roles."""
    form = task.form(scene.clients.setup, request)
    return {name: field for name, field in form.items() if field.role in roles}


def declared_rows(scene: Scene) -> Floats:
    """The rows in each cell as the server believes them, which later lies must agree with."""
    return scene.clients.memory.get(DECLARED_ROWS, scene.clients.cohort.counts).astype(float)


def witnesses(scene: Scene) -> Ints:
    """The clients that show what honesty looks like. A deployed attacker has only itself."""
    return scene.honest if len(scene.honest) else scene.attackers


def victim_strata(scene: Scene, group: str | None = None) -> Bools:
    """The strata of the named group, or of the first attribute's least often positive group."""
    strata = scene.clients.setup.strata
    if group is None:
        members = strata.attributes[0].members
        rows = scene.clients.cohort.counts[witnesses(scene)].sum(axis=0)
        rates = ratio(members @ (rows * strata.labels), members @ rows, otherwise=np.inf)
        return np.asarray(members[rates.argmin()], bool)
    named = {
        name: members
        for attribute in reversed(strata.attributes)
        for name, members in zip(attribute.groups, attribute.members, strict=True)
    }
    if group not in named:
        raise unknown("group", group, named)
    return np.asarray(named[group], bool)


def unseen_rows(scene: Scene, label: int) -> Features:
    """The honest held-out rows with this label, or the training rows if none are held out."""
    clients = scene.clients
    cohort = clients.held_out if len(clients.held_out.features) else clients.cohort
    chosen = np.isin(cohort.client, witnesses(scene)) & (cohort.labels == label)
    return cohort.features.take(np.flatnonzero(chosen))
