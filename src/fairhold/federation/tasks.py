"""The exchanges that every run has, whatever its method."""

import numpy as np

from fairhold.arrays import Floats
from fairhold.data.cohort import Cohort
from fairhold.federation.messages import (
    MOST_ROWS,
    Clients,
    Field,
    Fields,
    Request,
    Role,
    Setup,
    Task,
    count_field,
)
from fairhold.federation.release import GRID
from fairhold.objectives.strata import BINARY


def predicted_positives(clients: Clients, request: Request, cohort: Cohort) -> Floats:
    """How many rows of each cell the requested model gives each counted answer."""
    logits = clients.setup.model.logits(request.parameters, cohort.features)
    return cohort.cell_sums(clients.setup.objective.decide(logits))


def _census_form(setup: Setup, request: Request) -> dict[str, Field]:
    shape = (len(setup.strata),)
    form = {"rows": count_field(shape, Role.ROWS), "hidden": Field((), low=0, high=MOST_ROWS)}
    weights = ("mass", "squares") if setup.settings.weight else ()
    return form | {name: Field(shape, low=0) for name in weights}


def _census(clients: Clients, request: Request) -> Fields:
    cohort, release = clients.cohort, clients.release
    fields = {
        "rows": release.people(clients, cohort),
        "hidden": np.full(len(cohort.names), float(release.hidden(clients))),
    }
    if cohort.weights is not None:
        for name, each in (("mass", np.ones_like(cohort.weights)), ("squares", cohort.weights)):
            fields[name] = release.count(clients, cohort, request, name, each)
    return fields


def _evaluation_form(setup: Setup, request: Request) -> dict[str, Field]:
    shape, entries = (len(setup.strata),), (setup.strata.entries,)
    scores = {"scores": Field((*shape, len(GRID)), low=0)} if setup.strata.classes == BINARY else {}
    weights = ("held_out_people", "held_out_squares") if setup.settings.weight else ()
    return {name: Field(shape, low=0) for name in weights} | {
        "positives": count_field(entries, Role.POSITIVES),
        "held_out_rows": count_field(shape, Role.ROWS),
        "held_out_positives": count_field(entries, Role.POSITIVES),
        **scores,
    }


def _evaluate(clients: Clients, request: Request) -> Fields:
    cohort, held_out, model = clients.cohort, clients.held_out, clients.setup.model
    fitted, fresh = (model.logits(request.parameters, each.features) for each in (cohort, held_out))
    count, decide = clients.release.count, clients.setup.objective.decide
    everyone = np.ones(len(held_out.features))
    fields = {
        "positives": count(clients, cohort, request, "positives", decide(fitted)),
        "held_out_rows": count(clients, held_out, request, "held_out_rows", everyone),
        "held_out_positives": count(
            clients, held_out, request, "held_out_positives", decide(fresh)
        ),
    }
    if clients.setup.strata.classes == BINARY:
        rows, logits = (held_out, fresh) if clients.setup.settings.holdout else (cohort, fitted)
        fields["scores"] = clients.release.survival(clients, rows, request, "scores", logits)
    if (weights := held_out.weights) is not None:
        fields["held_out_people"] = clients.release.people(clients, held_out)
        fields["held_out_squares"] = count(clients, held_out, request, "held_out_squares", weights)
    return fields


def _buffers_form(setup: Setup, request: Request) -> dict[str, Field]:
    return {"buffers": Field(setup.model.buffers.shape)}


def _measure_buffers(clients: Clients, request: Request) -> Fields:
    cohort, model = clients.cohort, clients.setup.model
    measured = model.measure_buffers(request.parameters, cohort.features, cohort.client_offsets)
    enough = cohort.counts.sum(axis=1, keepdims=True) >= clients.min_rows
    return {"buffers": np.where(enough, measured, model.buffers)}


CENSUS = Task("census", _census_form, _census, {"rows": 0.05})
EVALUATION = Task("evaluation", _evaluation_form, _evaluate, {"positives": 0.05})
"""Its `scores` are of the held-out rows, or of the training rows if none are held out. More than
two classes have none."""
BUFFERS = Task("buffers", _buffers_form, _measure_buffers)
COMMON_TASKS = (CENSUS, EVALUATION, BUFFERS)
