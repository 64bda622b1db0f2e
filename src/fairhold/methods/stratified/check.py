"""Check: facts that hold for any rows whatever, so that a report which breaks one is false.

For a linear model, a row's loss gradient is (σ(z) - y)·φ and its last coordinate is σ(z) - y. At
θ = 0 that is (½ - y)·φ, so the first report commits a cell's mean φ. A protected client gives each
row a fixed weight of at most 1, whose mean is then the last coordinate of the mean φ. With K
classes the same holds of each class's part of the gradient, with the softmax for σ and 1/K for ½.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from fairhold.arrays import Bools, Floats, ratio, sigmoid
from fairhold.federation.server import Server
from fairhold.federation.tasks import CENSUS
from fairhold.methods.stratified.tasks import REPORT
from fairhold.models.linear import LinearModel
from fairhold.objectives.strata import BINARY, Strata

ROUNDING = 1e-4
CERTAIN = 7.5
"""Deviations of added noise. An honest figure passes this with a chance of 3·10⁻¹⁴."""


@dataclass
class Report:
    """One round's replies, with a row for every client. NaN is no reply."""

    parameters: Floats
    threshold: float
    gradients: Floats
    slopes: Floats
    positives: Floats
    means: Floats
    """Each cell's mean φ, from the report at θ = 0."""
    errors: Floats
    """Each entry's mean σ(z) - y. Where it is noisy, it is averaged over the `rounds` so far."""
    rounds: int


def disprove(report: Report, last: Report | None, server: Server) -> dict[int, str]:
    """The clients whose report cannot be true, each with the reason."""
    found: dict[int, str] = {}
    for cells, fault in _breaches(report, last, server):
        for client in np.flatnonzero(cells.any(axis=1)).tolist():
            stratum = server.setup.strata.describe(int(cells[client].argmax()))
            found.setdefault(client, f"In round {server.roll.exchanges} ({stratum}), {fault}.")
    return found


def _breaches(report: Report, last: Report | None, server: Server) -> Iterator[tuple[Bools, str]]:
    setup, rows, model = server.setup, server.roll.mass, server.setup.model
    strata, yeses = setup.strata, setup.strata.by_answer(report.positives)
    yield yeses.max(axis=2) > rows, "it counted more yeses than it has rows"
    counts = setup.noise.counts(REPORT.name, "positives") + setup.noise.counts(CENSUS.name, "rows")
    if strata.classes > BINARY:
        leeway = ROUNDING * rows + CERTAIN * counts * strata.classes
        yield np.abs(yeses.sum(axis=2) - rows) > leeway, "its answers do not add up to its rows"
    if not model.has_intercept:
        return
    noise = np.broadcast_to(setup.noise.sums(REPORT.name, "gradients"), model.size)
    certain = CERTAIN * ratio(1, rows)
    if last is not None and isinstance(model, LinearModel):  # a convex loss has a monotone gradient
        step = report.parameters - last.parameters
        leeway = certain * np.linalg.norm(step * noise) * np.sqrt(2)
        leeway += ROUNDING * (1 + np.abs(report.parameters).sum())
        moved = report.gradients @ step - last.gradients @ step
        yield moved < -leeway, "its gradient and its last one cannot come from the same rows"
    if isinstance(model, LinearModel):
        means = report.means[..., model.quantities :, None]
    else:  # only the intercept's φ is known
        means = np.where(report.gradients.any(axis=2), 1.0, 0)[..., None, None]
    table = means.shape[2], model.outputs
    gradients = report.gradients[..., -prod(table) :].reshape(*rows.shape, *table)
    # The mean φ is at most twice a gradient, so a sum of the two has at most three times its noise.
    leeway = ROUNDING + 3 * np.multiply.outer(certain, noise[-prod(table) :].reshape(table))
    errors = (1 - 2 * strata.right[:, None]) * gradients
    outside = (errors < -leeway) | (errors > means + leeway)
    yield outside.any(axis=(2, 3)), "its gradient has a sign or a size that its rows cannot give"

    weight, rate = means[:, :, -1], ratio(yeses, rows[..., None])
    score = gradients[:, :, -1] + strata.right * weight
    # The answer that a row gets has at least 1/K of its softmax, and any other at most a half.
    most_if_no = sigmoid(np.array(report.threshold))
    least_if_yes = most_if_no * 2 / strata.classes
    leeway = leeway[:, :, -1] + certain[..., None] * counts
    low, high = least_if_yes * (rate + weight - 1), most_if_no * weight + (1 - most_if_no) * rate
    apart = (score < low - leeway) | (score > high + leeway)
    yield (apart & (weight > 0)).any(axis=2), "its gradient and its count of yeses disagree"


def committed_means(gradients: Floats, strata: Strata) -> Floats:
    """Each cell's mean φ, from a linear model's gradients at θ = 0."""
    residuals = 1 / strata.classes - strata.right
    table = gradients.reshape(*gradients.shape[:2], -1, residuals.shape[1])
    return np.asarray(np.einsum("isjk,sk->isj", table, residuals / (residuals[0] @ residuals[0])))
