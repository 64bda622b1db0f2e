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

TEMPERATURE = 2 / 3
"""A rate is smoothed to the mean of σ((z - threshold) / TEMPERATURE), which has a gradient."""


def steepest(setup: Setup) -> float:
    """The unit in which rates' gradients are sent, so that no row adds more than to the loss's."""
    return setup.objective.REACH / (4 * TEMPERATURE)


def steered(setup: Setup) -> int:
    """How many answers' rates training has to move."""
    return len(setup.strata.answers) if setup.constraints or setup.settings.select else 0


def _report_form(setup: Setup, request: Request) -> dict[str, Field]:
    strata, size = len(setup.strata), setup.model.size
    slopes = Field((strata, steered(setup) * size), Role.BIAS_GRADIENT)
    return {
        "gradients": Field((strata, size), Role.GRADIENT),
        **({"rate_gradients": slopes} if steered(setup) else {}),
        "positives": count_field((setup.strata.entries,), Role.POSITIVES),
    }


def _report(clients: Clients, request: Request) -> Fields:
    """Each cell's mean gradient of the loss and of each smoothed rate, and its counts of yeses."""
    setup, cohort, release = clients.setup, clients.cohort, clients.release
    logits = setup.model.logits(request.parameters, cohort.features)
    margins = logits - request.values["threshold"]
    coefficients = setup.objective.residuals(logits.astype(np.float32), cohort.labels)[None]
    if answers := steered(setup):
        _, slopes = setup.objective.smooth_decision(margins.astype(np.float32), TEMPERATURE)
        slopes = slopes.reshape(answers, *logits.shape) / steepest(setup)
        coefficients = np.concatenate([coefficients, slopes])
    names = ("gradients", *["rate_gradients"] * answers)
    fields = release.means(clients, request, names, coefficients)
    yeses = setup.objective.decide(margins)
    fields["positives"] = release.count(clients, cohort, request, "positives", yeses)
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
