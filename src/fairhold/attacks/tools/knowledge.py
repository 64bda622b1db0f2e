"""What attackers work out from the scene, whichever attack they mount."""

import numpy as np

from fairhold.arrays import Bools, Floats, Ints, ratio
from fairhold.attacks.base import Scene
from fairhold.errors import unknown
from fairhold.federation.messages import Field, Fields, Request, Role, Task
from fairhold.models.logistic import Logistic
from fairhold.schema.features import Features

DECLARED_ROWS = "attack.declared_rows"


def fields_of(scene: Scene, task: Task, request: Request, *roles: Role) -> dict[str, Field]:
    """The fields of this exchange that have one of these roles."""
    form = task.form(scene.clients.setup, request)
    return {name: field for name, field in form.items() if field.role in roles}


def declared_rows(scene: Scene) -> Floats:
    """The rows in each cell as the server believes them, which later lies must agree with."""
    return scene.clients.memory.get(DECLARED_ROWS, scene.clients.cohort.mass).astype(float)


def rows_behind(scene: Scene, name: str, replies: Fields) -> Floats:
    """The rows that a field of predicted positives is counted among, shaped to go with it."""
    rows = replies["held_out_rows"] if name.startswith("held_out") else declared_rows(scene)
    return rows.reshape(*rows.shape, *[1] * (replies[name].ndim - rows.ndim))


def witnesses(scene: Scene) -> Ints:
    """The clients that show what honesty looks like. A deployed attacker has only itself."""
    return scene.honest if len(scene.honest) else scene.attackers


def victim_strata(scene: Scene, group: str | None = None) -> Bools:
    """The strata of the named group, or of the first attribute's least often positive group."""
    strata = scene.clients.setup.strata
    if group is None:
        members = strata.required[0].members
        rows = scene.clients.cohort.counts[witnesses(scene)].sum(axis=0)
        rates = ratio(members @ (rows * strata.labels), members @ rows, otherwise=np.inf)
        return np.asarray(members[rates.argmin()], bool)
    named = {
        name: members
        for attribute in reversed(strata.required)
        for name, members in zip(attribute.groups, attribute.members, strict=True)
    }
    if group not in named:
        raise unknown("group", group, named)
    return np.asarray(named[group], bool)


def most_unusual(scene: Scene) -> int:
    """The honest client whose mean row is the most standard errors from everyone's."""
    cohort, honest = scene.clients.cohort, witnesses(scene)
    model, ones = Logistic(cohort.features.width), np.ones((1, len(cohort.features)))
    sums = model.gradients(np.zeros(model.size), cohort.features, ones, cohort.client_offsets)[0]
    sizes = sums[honest, -1:]
    apart = ratio(sums[honest], sizes) - sums[honest].sum(axis=0) / sizes.sum()
    return int(honest[((apart**2).sum(axis=1) * sizes[:, 0]).argmax()])


def unseen_rows(scene: Scene, label: int) -> Features:
    """The honest held-out rows with this label, or the training rows if none are held out."""
    clients = scene.clients
    cohort = clients.held_out if len(clients.held_out.features) else clients.cohort
    chosen = np.isin(cohort.client, witnesses(scene)) & (cohort.labels == label)
    return cohort.features.take(np.flatnonzero(chosen))
