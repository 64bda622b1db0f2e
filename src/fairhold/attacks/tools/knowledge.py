"""What attackers work out from the scene, whichever attack they mount."""

import numpy as np

from fairhold.arrays import Bools, Floats, Ints, ratio
from fairhold.attacks.base import Scene
from fairhold.errors import unknown
from fairhold.federation.messages import Field, Fields, Request, Role, Task
from fairhold.metrics.gaps import spread
from fairhold.models.logistic import Logistic
from fairhold.objectives.strata import BINARY
from fairhold.settings import Settings

DECLARED_ROWS = "attack.declared_rows"


def fields_of(scene: Scene, task: Task, request: Request, *roles: Role) -> dict[str, Field]:
    """The fields of this exchange that have one of these roles."""
    form = task.form(scene.clients.setup, request)
    return {name: field for name, field in form.items() if field.role in roles}


def declared_rows(scene: Scene) -> Floats:
    """The rows in each cell as the server believes them, which later lies must agree with."""
    return scene.clients.memory.get(DECLARED_ROWS, scene.clients.cohort.mass).astype(float)


def rows_behind(scene: Scene, name: str, replies: Fields) -> Floats:
    """Each cell's rows behind a field of predictions, with an axis for any thresholds."""
    rows = replies["held_out_rows"] if name.startswith("held_out") else declared_rows(scene)
    return rows.reshape(*rows.shape, *[1] * (replies[name].ndim - rows.ndim))


def witnesses(scene: Scene) -> Ints:
    """The clients that show what honesty looks like. A deployed attacker has only itself."""
    return scene.honest if len(scene.honest) else scene.attackers


def honest_counts(scene: Scene) -> Floats:
    """The honest rows of each stratum."""
    return np.asarray(scene.clients.cohort.counts[witnesses(scene)].sum(axis=0))


def _label_rates(scene: Scene) -> Floats:
    """The first attribute's groups × classes. NaN for a group with no honest row."""
    strata = scene.clients.setup.strata
    rows = strata.by_label(strata.required[0].members * honest_counts(scene)).sum(axis=1)
    return ratio(rows, rows.sum(axis=1, keepdims=True), np.nan)


def contested_class(scene: Scene) -> int:
    """The class whose rates a bias attack moves. Of two, it is the positive one. Of more, it is
    the favourable one, or else the one whose rates in the honest labels differ most by group."""
    setup = scene.clients.setup
    if setup.strata.classes == BINARY:
        return 1
    assert isinstance(setup.settings, Settings)
    if setup.settings.favourable is not None:
        return setup.favourable
    return int(np.nan_to_num(spread(_label_rates(scene).T)).argmax())


def positive_strata(scene: Scene) -> Bools:
    """The strata whose label is the contested class."""
    return np.asarray(scene.clients.setup.strata.labels == contested_class(scene))


def biased_labels(scene: Scene, victim: Bools) -> Ints:
    """A label for each stratum: the contested class for the rest, and never for the victim group,
    whose rows of that class get the commonest of its other labels."""
    strata, contested = scene.clients.setup.strata, contested_class(scene)
    held = strata.by_label(honest_counts(scene) * victim).sum(axis=0)
    held[contested] = -1
    denied = np.where(positive_strata(scene), held.argmax(), strata.labels)
    return np.where(victim, denied, contested)


def victim_strata(scene: Scene, group: str | None = None) -> Bools:
    """The strata of the named group, or else of the first attribute's group that has the lowest
    rate of the contested class."""
    strata = scene.clients.setup.strata
    if group is None:
        rates = np.nan_to_num(_label_rates(scene)[:, contested_class(scene)], nan=np.inf)
        return np.asarray(strata.required[0].members[rates.argmin()], bool)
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
