"""FedInv (Zhao, Sun, Wang and Jiang 2022)."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Bools, Floats
from fairhold.errors import InputError
from fairhold.federation.messages import Fields
from fairhold.federation.server import Server
from fairhold.methods.pipeline.census import Census
from fairhold.methods.pipeline.stage import Count, Positive, Round, Stage
from fairhold.methods.pipeline.updates import Updates
from fairhold.models.linear import LinearModel
from fairhold.objectives.base import objective_of
from fairhold.objectives.strata import counted_answers


@dataclass(frozen=True)
class FedInv(Stage):
    """Invert each update into dummy rows, and keep the larger of two clusters of clients.

    A client's score is the sum of the Wasserstein distances from its dummy rows to the others'.
    The clusters split the scores, so somebody is dropped even when nobody attacks.
    """

    dummies: Count = 8
    steps: Count = 30
    rate: Positive = 0.5

    robust = True

    def least_clients(self, f: int, passed_on: int) -> int:
        return max(2 * f + 1, passed_on)

    def start(self, server: Server, census: Census) -> Fields:
        if not isinstance(server.setup.model, LinearModel):
            raise InputError(
                "fedinv inverts a gradient with respect to the features, which is written only "
                "for the logistic model and the additive one."
            )
        return {}

    def apply(self, updates: Updates, now: Round, memory: Fields) -> Updates:
        travel = now.descent.learning_rate * now.census.local_steps(now.descent)[updates.senders]
        # Rows of about unit length, with undecided labels.
        classes, outputs = now.setup.strata.classes, now.setup.model.outputs
        width = len(now.parameters) // outputs
        start = now.server.random("fedinv").normal(size=(self.dummies, width - 1 + outputs))
        start /= np.sqrt(width)
        start[:, -outputs:] = 1 / classes
        gradients = -updates.vectors / travel[:, None]
        dummies = invert(now.parameters, gradients, start, self.steps, self.rate, classes)
        return updates.keep(larger_cluster(wasserstein(dummies).sum(axis=1)))


def invert(
    parameters: Floats, gradients: Floats, start: Floats, steps: int, rate: float, classes: int
) -> Floats:
    """For each gradient of a linear model's loss, rows that give it: features, then soft labels.

    Gradient descent on the squared mismatch, from one start, so that like updates get like rows.
    """
    outputs = len(counted_answers(classes))
    table, wanted = parameters.reshape(-1, outputs), gradients.reshape(len(gradients), -1, outputs)
    weights, intercepts = table[:-1], table[-1]
    rows = np.tile(start, (len(gradients), 1, 1))
    features, labels = rows[..., :-outputs], rows[..., -outputs:]
    for _ in range(steps):
        logits = features @ weights + intercepts
        scores = objective_of(classes).smooth_decision(logits.reshape(-1, outputs).T, 1.0)[0]
        scores = scores.T.reshape(logits.shape)
        residuals = scores - labels
        miss = features.swapaxes(1, 2) @ residuals / len(start) - wanted[:, :-1]
        pull = features @ miss + (residuals.mean(axis=1) - wanted[:, -1])[:, None]
        through_scores = scores * (pull - (pull * scores).sum(axis=2, keepdims=True))
        # A step is at most `rate` long, however large the update that is being matched.
        step = residuals @ miss.swapaxes(1, 2) + through_scores @ weights.T
        squares = np.einsum("crf,crf->cr", step, step) + np.square(pull).sum(axis=2)
        scale = rate / np.maximum(np.sqrt(squares.max(axis=1)), 1)[:, None, None]
        features -= scale * step
        np.clip(labels + scale * pull, 0, 1, out=labels)
    return rows


def wasserstein(sets: Floats) -> Floats:
    """For each two sets of rows, the mean distance in their best one-to-one matching."""
    from scipy.optimize import linear_sum_assignment

    count, size, width = sets.shape
    squares, distances = np.square(sets).sum(axis=2), np.zeros((count, count))
    for first in range(count - 1):
        products = (sets[first + 1 :].reshape(-1, width) @ sets[first].T).reshape(-1, size, size)
        costs = np.sqrt(
            np.maximum(0, squares[first + 1 :, :, None] + squares[first] - 2 * products)
        )
        matches = np.array([linear_sum_assignment(cost)[1] for cost in costs])
        matched = np.take_along_axis(costs, matches[..., None], axis=2)
        distances[first, first + 1 :] = matched.mean(axis=(1, 2))
    return distances + distances.T


def larger_cluster(scores: Floats) -> Bools:
    """The larger part of the best split by 2-medians, or the lower if they are equal."""
    ordered = np.sort(scores)
    if np.isclose(ordered[0], ordered[-1], atol=1e-6):
        return np.ones(len(scores), bool)
    sums, n = np.concatenate([[0], ordered.cumsum()]), len(scores)

    def deviation(start: int, stop: int) -> float:
        """About the median, it is the sum of the upper half less that of the lower."""
        half = (stop - start) // 2
        return float(sums[stop] - sums[stop - half] - sums[start + half] + sums[start])

    cut = min(range(1, n), key=lambda cut: deviation(0, cut) + deviation(cut, n))
    return np.asarray(scores <= ordered[cut - 1] if 2 * cut >= n else scores >= ordered[cut])
