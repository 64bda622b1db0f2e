"""The client half under differential privacy: the same fields, from clipped rows and noisy sums.

A row whose features are longer than the radius is given less weight, the same in every round. So
one row moves a sum by the radius at most, and the reports are still those of one convex loss.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.federation.messages import Clients, Fields, Request, Setup
from fairhold.methods.stratified.tasks import (
    ENROL,
    REPORT,
    STEEPEST,
    coefficients,
    common_features,
    common_matrix,
)
from fairhold.privacy.counts import PrivateAnswer, Release
from fairhold.privacy.plan import Plan
from fairhold.schema.features import Features
from fairhold.settings import Settings

CLEAR = 3.5
"""The deviations of privacy's noise that count neither for nor against a client."""
RARE = 0.1
"""The share of rows below which a feature is measured no more finely."""
BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Noise:
    """The deviation of each sum that a client sends, in `units`. It is 0 without privacy."""

    units: Floats
    """One for each parameter. A rare feature is measured finely, at the expense of common ones."""
    radius: float
    """The length of a typical row in these units, intercept included."""
    rows: float
    means: float
    moments: float
    gradients: float
    rate_gradients: float
    positives: float

    @classmethod
    def of(cls, setup: Setup, plan: Plan | None = None) -> "Noise":
        """The plan's noise, times the most that one row can add. The schema alone decides that."""
        deviation = (plan or Plan.of(cast(Settings, setup.settings))).deviation
        shares = np.append(setup.frequencies, 1)
        units = np.sqrt(shares + RARE)
        radius = float(np.sqrt(np.sum(shares / units**2)))
        return cls(
            units,
            radius,
            deviation("census", "rows"),
            deviation(ENROL.name, "means") * radius,
            deviation(ENROL.name, "moments") * radius**2,
            deviation(REPORT.name, "gradients") * radius,
            deviation(REPORT.name, "rate_gradients") * radius * STEEPEST,
            deviation(REPORT.name, "positives"),
        )

    def weights(self, features: Features) -> Floats:
        """What shortens each row to the radius, if it is longer."""
        squares = self.units**-2
        lengths = np.square(features.dense, dtype=float) @ squares[: features.dense.shape[1]]
        lengths += squares[features.codes].sum(axis=1) + squares[-1]
        return np.asarray(np.minimum(self.radius / np.sqrt(lengths), 1))


def _means(
    clients: Clients, per_row: Floats, release: Release, deviation: float, units: Floats
) -> Floats:
    """Each cell's noisy mean of per_row · x, or zeros if its noisy count is too small."""
    cohort, model = clients.cohort, clients.setup.model
    sums = model.gradients(
        np.zeros(model.size), cohort.features, per_row[None], cohort.cell_offsets
    ).reshape(*cohort.counts.shape, -1)
    noisy = release.noise.add(sums / units, deviation) * units
    return noisy * ratio(release.rows >= clients.min_rows, release.rows)[..., None]


def _enrol(clients: Clients, request: Request, release: Release) -> Fields:
    cohort, setup = clients.cohort, clients.setup
    noise, common = Noise.of(setup, release.plan), common_features(setup)
    weights, units = noise.weights(cohort.features), np.outer(*[noise.units[common]] * 2)
    sums = np.zeros((len(cohort.names), len(common), len(common)))
    for client, total in enumerate(sums):
        start, end = cohort.client_offsets[client : client + 2]
        for first in range(start, end, BLOCK_ROWS):
            rows = np.arange(first, min(first + BLOCK_ROWS, end))
            matrix = common_matrix(cohort.features.take(rows), common) * weights[rows, None]
            total += matrix.T @ matrix
    sizes = np.maximum(release.rows.sum(axis=1), 1)[:, None, None]
    return {
        "means": _means(clients, weights, release, noise.means, noise.units),
        "moments": release.noise.add(sums / units, noise.moments) * units / sizes,
    }


def _report(clients: Clients, request: Request, release: Release) -> Fields:
    cohort, noise = clients.cohort, Noise.of(clients.setup, release.plan)
    # Parameters can be chosen so that one row's logit is NaN, which no noise would hide.
    logits = np.nan_to_num(clients.setup.model.logits(request.parameters, cohort.features))
    weights = noise.weights(cohort.features)
    loss, slope = coefficients(logits.clip(-100, 100), cohort.labels) * weights
    gradients = _means(clients, loss, release, noise.gradients, noise.units)
    rate_gradients = _means(clients, slope, release, noise.rate_gradients, noise.units)
    # A coefficient's square is at most its size times its limit, so this costs no more budget.
    sizes = np.abs(np.stack([gradients[..., -1], rate_gradients[..., -1] * STEEPEST], axis=1))
    return {
        "gradients": gradients,
        "rate_gradients": rate_gradients,
        "variances": np.minimum(sizes, np.array([[1], [STEEPEST**2]])),
        "positives": release.positives(cohort.cell_sums(logits >= 0), REPORT.name),
    }


PRIVATE_ANSWERS: dict[str, PrivateAnswer] = {ENROL.name: _enrol, REPORT.name: _report}
