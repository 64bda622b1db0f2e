"""The client half: a report in each round, and one histogram of scores at the end."""

import numpy as np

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
from fairhold.federation.release import GRID
from fairhold.objectives.binary import decide, residuals, smooth_decision

TEMPERATURE = 2 / 3
"""A rate is smoothed to the mean of σ((z - threshold) / TEMPERATURE), which has a gradient."""
STEEPEST = 1 / (4 * TEMPERATURE)


def _report_form(setup: Setup, request: Request) -> dict[str, Field]:
    strata, size = len(setup.strata), setup.model.size
    return {
        "gradients": Field((strata, size), Role.GRADIENT),
        "rate_gradients": Field((strata, size), Role.BIAS_GRADIENT),
        "positives": count_field((strata,), Role.POSITIVES),
    }


def _report(clients: Clients, request: Request) -> Fields:
    """Each cell's mean gradient of the loss, its mean gradient of the smoothed rate over
    `STEEPEST`, and its count of yeses."""
    cohort, release = clients.cohort, clients.release
    logits = clients.setup.model.logits(request.parameters, cohort.features)
    margins = logits - request.values["threshold"]
    _, slopes = smooth_decision(margins.astype(np.float32), TEMPERATURE)
    coefficients = np.stack(
        [residuals(logits.astype(np.float32), cohort.labels), slopes / STEEPEST]
    )
    fields = release.means(clients, request, ("gradients", "rate_gradients"), coefficients)
    fields["positives"] = release.count(clients, cohort, request, "positives", decide(margins))
    return fields


def _histogram_form(setup: Setup, request: Request) -> dict[str, Field]:
    return {"scores": count_field((len(setup.strata), len(GRID)), Role.POSITIVES)}


def _histogram(clients: Clients, request: Request) -> Fields:
    cohort = clients.cohort
    logits = clients.setup.model.logits(request.parameters, cohort.features)
    margins = logits - request.values["threshold"]
    return {"scores": clients.release.survival(clients, cohort, request, "scores", margins)}


REPORT = Task(
    "report",
    _report_form,
    _report,
    {"gradients": 0.55, "rate_gradients": 0.18, "positives": 0.12},
    repeated=True,
)
HISTOGRAM = Task("histogram", _histogram_form, _histogram, {"scores": 0.05})
