"""The attackers' own copy of the method in use, made from the settings that every client has."""

from collections.abc import Callable

from fairhold.arrays import Floats
from fairhold.attacks.base import Scene
from fairhold.attacks.tools.knowledge import declared_rows
from fairhold.federation.local import LocalRuntime
from fairhold.federation.server import Roll, Server
from fairhold.methods import build_method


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


def _server(scene: Scene) -> Server:
    clients, roll = scene.clients, Roll(declared_rows(scene))
    return Server(clients.setup, LocalRuntime(clients), clients.cohort.names, scene.tolerate, roll)
