"""The exchanges that every run has, whatever its method."""

import numpy as np

from fairhold.arrays import Floats
from fairhold.data.cohort import Cohort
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
from fairhold.objectives.binary import decide


def predicted_positives(clients: Clients, request: Request, cohort: Cohort) -> Floats:
    """How many rows of each cell the requested model predicts positive."""
    logits = clients.setup.model.logits(request.parameters, cohort.features)
    return cohort.cell_sums(decide(logits))


def _census_form(setup: Setup, request: Request) -> dict[str, Field]:
    return {"rows": count_field((len(setup.strata),), Role.ROWS)}


def _census(clients: Clients, request: Request) -> Fields:
    return {"rows": clients.cohort.counts.astype(float)}


def _evaluation_form(setup: Setup, request: Request) -> dict[str, Field]:
    shape = (len(setup.strata),)
    return {
        "positives": count_field(shape, Role.POSITIVES),
        "held_out_rows": count_field(shape, Role.ROWS),
        "held_out_positives": count_field(shape, Role.POSITIVES),
    }


def _evaluate(clients: Clients, request: Request) -> Fields:
    return {
        "positives": predicted_positives(clients, request, clients.cohort),
        "held_out_rows": clients.held_out.counts.astype(float),
        "held_out_positives": predicted_positives(clients, request, clients.held_out),
    }


def _buffers_form(setup: Setup, request: Request) -> dict[str, Field]:
    return {"buffers": Field(setup.model.buffers.shape)}


def _measure_buffers(clients: Clients, request: Request) -> Fields:
    cohort, model = clients.cohort, clients.setup.model
    measured = model.measure_buffers(request.parameters, cohort.features, cohort.client_offsets)
    enough = cohort.counts.sum(axis=1, keepdims=True) >= clients.min_rows
    return {"buffers": np.where(enough, measured, model.buffers)}


CENSUS = Task("census", _census_form, _census)
EVALUATION = Task("evaluation", _evaluation_form, _evaluate)
BUFFERS = Task("buffers", _buffers_form, _measure_buffers)
COMMON_TASKS = (CENSUS, EVALUATION, BUFFERS)
