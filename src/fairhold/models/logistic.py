"""Logistic regression: z = w·x + b."""

import numpy as np

from fairhold.arrays import Floats, Ints, inlined, kernel
from fairhold.models.blocks import shuffled
from fairhold.models.linear import LinearModel
from fairhold.objectives.binary import to_residuals


@inlined
def _logit(parameters: Floats, dense: Floats, codes: Ints, row: np.uint64) -> float:
    total: float = parameters[-1]
    for column in range(dense.shape[1]):
        total += parameters[column] * dense[row, column]
    for column in range(codes.shape[1]):
        total += parameters[codes[row, column]]
    return total


class Logistic(LinearModel):
    """The parameters are a weight for each feature, then the intercept."""

    def __init__(self, width: int, quantities: int = 0, columns: int = 1) -> None:
        self.width, self.quantities, self.columns = width, quantities, columns
        self.size = width + 1

    @staticmethod
    @kernel
    def logits_kernel(parameters: Floats, dense: Floats, codes: Ints, logits: Floats) -> None:
        for row in range(len(logits)):
            logits[row] = _logit(parameters, dense, codes, np.uint64(row))

    @staticmethod
    @kernel
    def gradients_kernel(
        parameters: Floats,
        dense: Floats,
        codes: Ints,
        coefficients: Floats,
        offsets: Ints,
        sums: Floats,
    ) -> None:
        # Two sums share each pass over the rows. An odd last one is paired with a spare.
        spare = np.empty(len(parameters))
        for block in range(len(offsets) - 1):
            for q in range(0, len(sums), 2):
                partner = min(q + 1, len(sums) - 1)
                left, right = sums[q, block], sums[partner, block] if partner > q else spare
                left_total = right_total = 0.0
                for index in range(offsets[block], offsets[block + 1]):
                    row = np.uint64(index)
                    a, b = coefficients[q, row], coefficients[partner, row]
                    left_total += a
                    right_total += b
                    for column in range(dense.shape[1]):
                        value = dense[row, column]
                        left[column] += a * value
                        right[column] += b * value
                    for column in range(codes.shape[1]):
                        code = codes[row, column]
                        left[code] += a
                        right[code] += b
                left[-1], right[-1] = left_total, right_total

    @staticmethod
    @kernel
    def train_kernel(
        starts: Floats,
        dense: Floats,
        codes: Ints,
        labels: Floats,
        weights: Floats,
        offsets: Ints,
        descent: tuple[float, int, int],
        seeds: Ints,
        changes: Floats,
    ) -> None:
        learning_rate, epochs, batch_size = descent
        errors = np.empty(batch_size)
        for block in range(len(changes)):
            start, model = starts[block % len(starts)], changes[block]
            for j in range(len(model)):
                model[j] = start[j]
            for epoch in range(epochs):
                order = shuffled(offsets[block], offsets[block + 1], seeds[block], epoch)
                for first in range(0, len(order), batch_size):
                    batch = order[first : first + batch_size]
                    for i in range(len(batch)):
                        errors[i] = _logit(model, dense, codes, batch[i])
                    to_residuals(errors, labels, batch)
                    rate, intercept = learning_rate / len(batch), model[-1]
                    for i in range(len(batch)):
                        row = batch[i]
                        step = -rate * weights[row] * errors[i]
                        intercept += step
                        for column in range(dense.shape[1]):
                            model[column] += step * dense[row, column]
                        for column in range(codes.shape[1]):
                            model[codes[row, column]] += step
                    model[-1] = intercept
            for j in range(len(model)):
                model[j] -= start[j]
