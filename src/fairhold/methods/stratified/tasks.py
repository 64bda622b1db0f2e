"""The client half: what a client commits at enrolment, and what it reports each round."""

import numpy as np

from fairhold.arrays import Floats, Ints, ratio, sigmoid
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
from fairhold.models.logistic import Logistic
from fairhold.schema.features import Features

TEMPERATURE = 0.5
"""The positive rate is smoothed to the mean of σ(z / TEMPERATURE), which has a gradient."""
STEEPEST = 1 / (4 * TEMPERATURE)
"""The largest slope of a smoothed prediction."""
MOMENT_BUNDLES = 512
"""The moments only set the scale of each direction, so a sample of a client's rows will do."""
COMMON_CATEGORIES = 128
COMMON_SHARE = 0.005


def is_linear(setup: Setup) -> bool:
    """Whether the model is one whose features can be whitened and whose reports can be checked."""
    return isinstance(setup.model, Logistic)


def common_features(setup: Setup) -> Ints:
    """The parameters that are whitened together: quantities, common categories, the intercept.

    A rare category is nearly uncorrelated with everything, and there may be thousands.
    """
    shares = setup.frequencies[setup.dense_width :]
    commonest = np.argsort(-shares, kind="stable")[:COMMON_CATEGORIES]
    categories = np.sort(commonest[shares[commonest] >= COMMON_SHARE]) + setup.dense_width
    return np.concatenate([np.arange(setup.dense_width), categories, [setup.width]])


def common_matrix(features: Features, common: Ints) -> Floats:
    """The rows as a matrix of the common features."""
    column = np.full(features.width, len(common) - 1, np.int32)
    column[common[:-1]] = np.arange(len(common) - 1)
    matrix = Features(features.dense, column[features.codes], len(common)).matrix()
    matrix[:, -1] = 1  # the intercept, over the rare categories that were sent here
    return matrix


def coefficients(logits: Floats, labels: Floats) -> Floats:
    """Each row's derivative in z of its loss, and of its smoothed prediction."""
    smoothed = sigmoid(logits / TEMPERATURE)
    return np.stack([sigmoid(logits) - labels, smoothed * (1 - smoothed) / TEMPERATURE])


def cell_means(clients: Clients, parameters: Floats, per_row: Floats) -> Floats:
    """Each cell's mean of per_row[q] · ∂z/∂θ, or zeros if it is too small: q × clients × strata."""
    cohort = clients.cohort
    sums = clients.setup.model.gradients(parameters, cohort.features, per_row, cohort.cell_offsets)
    scale = ratio(clients.shareable, cohort.counts)
    return sums.reshape(len(per_row), *scale.shape, -1) * scale[..., None]


def _enrolment_form(setup: Setup, request: Request) -> dict[str, Field]:
    common = len(common_features(setup))
    return {
        "means": Field((len(setup.strata), setup.model.size), low=-1e6, high=1e6),
        "moments": Field((common, common), low=-1e12, high=1e12),
    }


def _enrol(clients: Clients, request: Request) -> Fields:
    cohort, common = clients.cohort, common_features(clients.setup)
    moments = np.zeros((len(cohort.names), len(common), len(common)), np.float32)
    shareable = cohort.per_row(clients.shareable)
    for client, seed in enumerate(clients.seeds(request)):
        start, end = cohort.client_offsets[client : client + 2]
        # Rows of small cells stay out, or a difference would reveal them.
        rows = np.random.default_rng(seed).permutation(start + np.flatnonzero(shareable[start:end]))
        if len(rows := rows[: clients.min_rows * max(MOMENT_BUNDLES, 4 * len(common))]):
            matrix = common_matrix(cohort.features.take(rows), common)
            moments[client] = _bundled_moments(matrix, len(rows) // clients.min_rows)
    ones = np.ones((1, len(cohort.features)))
    return {"means": cell_means(clients, request.parameters, ones)[0], "moments": moments}


def _bundled_moments(matrix: Floats, bundles: int) -> Floats:
    """Second moments, estimated from the sums of bundles of the shuffled rows.

    In the exact ones, a category that one row holds would spell out that row.
    """
    mean, starts = matrix.mean(axis=0), np.arange(bundles) * len(matrix) // bundles
    sums = np.add.reduceat(matrix - mean, starts)
    return np.asarray(np.outer(mean, mean) + sums.T @ sums / len(matrix))


def _report_form(setup: Setup, request: Request) -> dict[str, Field]:
    strata, size = len(setup.strata), setup.model.size
    return {
        "gradients": Field((strata, size), Role.GRADIENT),
        "rate_gradients": Field((strata, size), Role.BIAS_GRADIENT),
        "variances": Field((2, strata), low=0),
        "positives": count_field((strata,), Role.POSITIVES),
    }


def _report(clients: Clients, request: Request) -> Fields:
    cohort, model, parameters = clients.cohort, clients.setup.model, request.parameters
    logits = model.logits(parameters, cohort.features)
    per_row = coefficients(logits.astype(np.float32), cohort.labels)
    gradients, rate_gradients = cell_means(clients, parameters, per_row)
    # The noise of one row's gradient: its coefficient squared, times ‖∂z/∂θ‖². For a linear
    # model the server knows the second factor from enrolment.
    scale = ratio(clients.shareable, cohort.counts)
    if not is_linear(clients.setup):
        scale *= model.slopes(parameters, cohort.features, cohort.cell_offsets).reshape(scale.shape)
    return {
        "gradients": gradients,
        "rate_gradients": rate_gradients,
        "variances": np.stack([cohort.cell_sums(each**2) * scale for each in per_row], axis=1),
        "positives": cohort.cell_sums(logits >= 0),
    }


ENROL = Task("enrol", _enrolment_form, _enrol)
REPORT = Task("report", _report_form, _report)
