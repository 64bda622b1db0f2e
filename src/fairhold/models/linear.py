"""Models whose logit is linear in the parameters: z = θ·φ(x), with the intercept last."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Array, Floats, Ints, inlined, kernel, ratio
from fairhold.models.compiled import CompiledModel
from fairhold.models.shuffle import shuffled
from fairhold.objectives.binary import to_residuals
from fairhold.schema.definition import Schema

LOGIT_VARIANCE = 16.0
"""The prior's variance of a row's logit, which the table's columns share equally."""


@dataclass(frozen=True)
class Curvature:
    """A Gaussian prior's precision P, and an approximation H to P plus a summed loss's Hessian."""

    solve: Callable[[Floats], Floats]
    """Multiplies each vector along the last axis by H⁻¹."""
    freedom: float
    """The effective number of parameters."""
    prior: Callable[[Floats], Floats] = np.zeros_like
    """Multiplies each vector along the last axis by P."""


def category_slots(schema: Schema) -> list[int]:
    """Each category's number of features, with its spare one."""
    return [len(category.values) + 1 for category in schema.categories]


@inlined
def logit(parameters: Floats, dense: Floats, codes: Ints, row: np.uint64) -> float:
    """One row's θ·φ(x), inside a kernel."""
    total: float = parameters[-1]
    for column in range(dense.shape[1]):
        total += parameters[column] * dense[row, column]
    for column in range(codes.shape[1]):
        total += parameters[codes[row, column]]
    return total


@inlined
def move(
    model: Floats,
    dense: Floats,
    codes: Ints,
    batch: Array,
    errors: Floats,
    weights: Floats,
    rate: float,
) -> None:
    """Take one step of gradient descent on a batch's residuals, inside a kernel."""
    intercept = model[-1]
    for i in range(len(batch)):
        row = batch[i]
        step = -rate * weights[row] * errors[i]
        intercept += step
        for column in range(dense.shape[1]):
            model[column] += step * dense[row, column]
        for column in range(codes.shape[1]):
            model[codes[row, column]] += step
    model[-1] = intercept


class LinearModel(CompiledModel):
    """φ(x) is `quantities` standardised numbers, then features between 0 and 1, then a 1.

    The loss is convex, so reports can be checked and a Gaussian prior regularises it.
    """

    quantities: int
    columns: int
    """The columns of the table that the features are made from."""
    slots: Ints
    """The number of features in each one-hot column. Those come last before the intercept."""

    @property
    def typical_squared_length(self) -> float:
        """The mean of ‖φ‖² where the schema fits the rows. It depends on none of them."""
        return self.columns + 1.0

    def initial(self, random: np.random.Generator) -> Floats:
        return np.zeros(self.size)

    def curvature(self, column: Floats, parameters: Floats, damping: float = 0.0) -> Curvature:
        """From the Hessian's last column, Σ σ'(z)·φ(x), as if the columns were uncorrelated.

        `damping` is added to H's diagonal, so that noise cannot throw a weakly held weight far.
        The intercept's entry is at least as much.
        """
        total = float(column[-1])
        floored = max(total, damping)
        means, diagonal = column[:-1] / floored, np.maximum(column[:-1], 0)
        diagonal[: self.quantities] = total
        centred = self.centred_curvature(diagonal, parameters[:-1], damping)
        # Raising all of a one-hot column's weights against the intercept changes no logit, so
        # false gradients could drive the fit that way without end. The prior pins their mean at 0.
        one_hot, starts = np.s_[..., -1 - self.slots.sum() : -1], self.slots.cumsum() - self.slots

        def column_sums(vectors: Floats) -> Floats:
            return np.repeat(np.add.reduceat(vectors, starts, axis=-1), self.slots, axis=-1)

        mass = np.maximum(column[one_hot], 0)
        shares = ratio(mass, column_sums(mass))

        def prior(vectors: Floats) -> Floats:
            products = np.zeros(vectors.shape)
            products[..., :-1] = centred.prior(vectors[..., :-1])
            products[one_hot] += total * shares * column_sums(shares * vectors[one_hot])
            return products

        def solve(vectors: Floats) -> Floats:
            weights = centred.solve(vectors[..., :-1] - vectors[..., -1:] * means)
            intercept = vectors[..., -1] / floored - weights @ means
            return np.concatenate([weights, intercept[..., None]], axis=-1)

        return Curvature(solve, centred.freedom + 1, prior)

    def centred_curvature(self, diagonal: Floats, weights: Floats, damping: float) -> Curvature:
        """The same without the intercept, from the diagonal of the loss's own Hessian."""
        precision = self.columns / LOGIT_VARIANCE
        inverse = 1 / (diagonal + precision + damping)
        return Curvature(
            lambda vectors: vectors * inverse,
            float(diagonal @ inverse),
            lambda vectors: vectors * precision,
        )

    def centred(self, parameters: Floats, totals: Floats) -> Floats:
        """Parameters with the same logits, whose shapes average 0 over rows with Σφ = `totals`."""
        return parameters

    @staticmethod
    @kernel
    def logits_kernel(parameters: Floats, dense: Floats, codes: Ints, logits: Floats) -> None:
        for row in range(len(logits)):
            logits[row] = logit(parameters, dense, codes, np.uint64(row))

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
        descent: tuple[float, int, int, int],
        seeds: Ints,
        changes: Floats,
    ) -> None:
        learning_rate, epochs, batch_size, _ = descent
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
                        errors[i] = logit(model, dense, codes, batch[i])
                    to_residuals(errors, labels, batch)
                    move(model, dense, codes, batch, errors, weights, learning_rate / len(batch))
            for j in range(len(model)):
                model[j] -= start[j]
