"""The client half of a pipeline: train on the model received, and add what the stages ask for."""

from collections.abc import Sequence
from functools import partial

from fairhold.arrays import Floats
from fairhold.federation.messages import (
    Clients,
    Field,
    Fields,
    Request,
    Role,
    Setup,
    Task,
    count_field,
)
from fairhold.methods.pipeline.descent import descend
from fairhold.methods.pipeline.stage import Local, Stage

UNCOUNTED = "uncounted"
"""A request with this value does without the predicted positives, which cost a pass to count."""


def training_task(stages: Sequence[Stage]) -> Task:
    """The exchange that a pipeline of these stages has in every round."""
    return Task("train", partial(_form, stages), partial(_answer, stages))


def _form(stages: Sequence[Stage], setup: Setup, request: Request) -> dict[str, Field]:
    form = {}
    if UNCOUNTED not in request.values:
        form["positives"] = count_field((setup.strata.entries,), Role.POSITIVES)
    if not stages[-1].sends_gradients:
        form["update"] = Field((setup.model.size,), Role.UPDATE)
    for stage in stages:
        form |= stage.form(setup)
    return form


def _answer(stages: Sequence[Stage], clients: Clients, request: Request) -> Fields:
    local = Local(clients, request)
    fields = {} if stages[-1].sends_gradients else {"update": _train(stages, local)}
    for stage in stages:
        fields |= stage.report(local)
    for values in fields.values():
        values[local.rows < clients.min_rows] = 0
    return fields if UNCOUNTED in request.values else fields | {"positives": local.positives}


def _train(stages: Sequence[Stage], local: Local) -> Floats:
    clients, request = local.clients, local.request
    weigher = next((stage for stage in stages if stage.weighs_rows), None)
    updates = descend(
        clients.setup,
        request.parameters,
        clients.cohort,
        weigher.row_weights(local) if weigher else None,
        local.descent,
        clients.seeds(request),
        clients.min_rows,
        clients.idle,
    )
    if momentum := clients.setup.settings.momentum:
        updates *= 1 - momentum
        for update, earlier in zip(updates, clients.memory.get("momentum", ()), strict=False):
            update += momentum * earlier  # a row at a time stays in the cache
        clients.memory["momentum"] = updates.copy()
    return updates
