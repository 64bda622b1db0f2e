"""The attackers' own copy of the method in use, made from the settings that every client has."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fairhold.arrays import Floats
from fairhold.attacks.base import Scene
from fairhold.attacks.tools.knowledge import declared_rows
from fairhold.data.cohort import Cohort
from fairhold.federation.local import LocalRuntime
from fairhold.federation.messages import Request
from fairhold.federation.server import Anchors, Roll, Runtime, Server
from fairhold.methods import build_method
from fairhold.methods.stratified import Stratified, sketched
from fairhold.methods.stratified.sketches import SKETCH
from fairhold.objectives.strata import relabelled

REFERENCE_ROWS = 2_000


def most_steps(scene: Scene) -> int:
    """The most steps that the method will take."""
    return build_method(scene.clients.setup.settings).steps(_server(scene))


def aggregation(scene: Scene) -> Callable[[Floats], Floats] | None:
    """What the server makes of one update from each client, if they alone decide that."""
    from fairhold.methods.pipeline.census import Census
    from fairhold.methods.pipeline.method import Pipeline
    from fairhold.methods.pipeline.stage import Stage

    method = build_method(scene.clients.setup.settings)
    if not isinstance(method, Pipeline) or any(
        stage.robust and type(stage).rehearse is Stage.rehearse for stage in method.stages
    ):
        return None
    weights = Census.of(_server(scene), method.robust).weights
    return lambda updates: method.defend(updates, scene.tolerate, weights)


def sketches(scene: Scene) -> bool:
    """Whether the method is `stratified`, on sketches."""
    method = build_method(scene.clients.setup.settings)
    return isinstance(method, Stratified) and method.sketches(scene.clients.setup)


def sketched_aggregation(
    scene: Scene, request: Request, vectors: Sequence[Floats]
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """These vectors under a sketch of the attackers' own, and what the server would make of one
    such update from each client."""
    server, seed = _server(scene), int(scene.random("sketch", request.round).integers(2**52))
    cells = SKETCH.answer(scene.clients, replace(request, values={"seed": np.array(seed)}))
    blank = sketched.blank_report(request.parameters, 0.0, server)
    sets, everyone = server.claims(SKETCH, blank.positives).sets, server.roll.rows.sum(axis=1) > 0

    def aggregate(updates: Floats) -> Floats:
        report = sketched.with_sketches(blank, cells["sketches"], -updates, server)
        return sketched.weigh(report, everyone, sets, server)[1] @ updates

    return sketched.sketch_of(np.array(vectors), seed, server), aggregate


def stand_in(scene: Scene, runtime: Runtime) -> Server:
    """A server before enrolment. For what the real one holds, it has the honest clients' rows."""
    setup, cohort = scene.clients.setup, scene.clients.cohort
    settings, trusted_rows = setup.settings, build_method(setup.settings).server_rows
    shares = cohort.mass[scene.honest].sum(axis=0)
    anchors = Anchors(
        population=shares / shares.sum() if settings.population else None,
        reference=_honest_sample(scene, REFERENCE_ROWS, label=0) if settings.reference else None,
        trusted=tuple(place for place, name in enumerate(cohort.names) if name in settings.trust),
    )
    data = _honest_sample(scene, trusted_rows) if trusted_rows else None
    roll = Roll(np.zeros(cohort.counts.shape))
    return Server(setup, runtime, cohort.names, scene.tolerate, roll, anchors, data)


def _honest_sample(scene: Scene, size: int, label: int | None = None) -> Cohort:
    cohort = scene.clients.cohort
    honest = np.flatnonzero(np.isin(cohort.client, scene.honest))
    rows = scene.random("server").permutation(honest)[:size]
    strata = cohort.stratum[rows]
    strata = strata if label is None else relabelled(strata, label, cohort.classes)
    return cohort.with_rows(rows, np.zeros_like(rows), strata, ("server",))


def _server(scene: Scene) -> Server:
    clients, roll = scene.clients, Roll(declared_rows(scene))
    return Server(clients.setup, LocalRuntime(clients), clients.cohort.names, scene.tolerate, roll)
