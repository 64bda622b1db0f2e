"""A perceptron with one hidden layer: z = V·relu(Wᵀx + b) + c."""

import math
from typing import Any

import numpy as np

from fairhold.arrays import Floats, Ints, inlined, kernel
from fairhold.lanes import aligned, load, store, total, where_positive
from fairhold.models.compiled import CompiledModel
from fairhold.models.shuffle import shuffled
from fairhold.objectives import binary, softmax

HIDDEN = 64


# The kernels see the parameters as rows of 64: one for each feature, then b, then those of V.


@inlined
def _bias_row(model: Floats, outputs: int) -> int:
    return (len(model) - outputs) // HIDDEN - outputs - 1


@inlined
def _hidden(model: Floats, outputs: int, dense: Floats, codes: Ints, row: np.uint64) -> Any:
    sums = load(model, _bias_row(model, outputs), HIDDEN)
    for column in range(dense.shape[1]):
        sums = sums + load(model, column, HIDDEN) * dense[row, column]
    for column in range(codes.shape[1]):
        sums = sums + load(model, codes[row, column], HIDDEN)
    return where_positive(sums, sums)


@inlined
def _logit(model: Floats, outputs: int, k: int, hidden: Any) -> Any:
    v = load(model, _bias_row(model, outputs) + 1 + k, HIDDEN)
    return total(hidden * v) + model[np.uint64(len(model) - outputs + k)]


@inlined
def _add(target: Floats, index: int, lanes: Any) -> None:
    store(target, index, load(target, index, HIDDEN) + lanes)


@inlined
def _add_gradient(
    target: Floats,
    outputs: int,
    scales: Floats,
    hidden: Any,
    v: Floats,
    dense: Floats,
    codes: Ints,
    row: np.uint64,
) -> None:
    """Add Σ scales[k] · ∂z[k]/∂θ."""
    back = load(v, 0, HIDDEN) * scales[0]
    for k in range(1, outputs):
        back = back + load(v, k, HIDDEN) * scales[k]
    bias = _bias_row(target, outputs)
    for k in range(outputs):
        target[np.uint64(len(target) - outputs + k)] += scales[k]
        _add(target, bias + 1 + k, hidden * scales[k])
    back = where_positive(hidden, back)
    _add(target, bias, back)
    for column in range(dense.shape[1]):
        _add(target, column, back * dense[row, column])
    for column in range(codes.shape[1]):
        _add(target, codes[row, column], back)


@kernel
def _aligned_copy(parameters: Floats) -> Floats:
    model = aligned(len(parameters), np.float64)
    for j in range(len(model)):
        model[j] = parameters[j]
    return model


@kernel
def _outputs(classes: int | None) -> int:
    return 1 if classes is None else classes


class MLP(CompiledModel):
    """The parameters are W (width × 64), b, V (outputs × 64) and c, each row by row."""

    def __init__(self, width: int, outputs: int = 1) -> None:
        self.width, self.outputs = width, outputs
        self.size = (width + 1 + outputs) * HIDDEN + outputs

    def layers(self, parameters: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Views of W, b, V and c."""
        rows, width = parameters[: -self.outputs].reshape(-1, HIDDEN), self.width
        return rows[:width], rows[width], rows[width + 1 :], parameters[-self.outputs :]

    def initial(self, random: np.random.Generator) -> Floats:
        # Glorot and Bengio's uniform ranges.
        parameters = np.zeros(self.size)
        for weights in self.layers(parameters)[::2]:
            weights[:] = random.uniform(-1, 1, weights.shape) * math.sqrt(6 / sum(weights.shape))
        return parameters

    @staticmethod
    @kernel
    def logits_kernel(parameters: Floats, dense: Floats, codes: Ints, logits: Floats) -> None:
        # An array's number of axes is known at compile time, so one output costs no loop.
        outputs = 1 if logits.ndim == 1 else len(logits)
        model, table = _aligned_copy(parameters), logits.reshape(outputs, len(dense))
        for row in range(len(dense)):
            hidden = _hidden(model, outputs, dense, codes, np.uint64(row))
            for k in range(outputs):
                table[k, row] = _logit(model, outputs, k, hidden)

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
        outputs = 1 if coefficients.ndim == 2 else coefficients.shape[1]
        model, table = (
            _aligned_copy(parameters),
            coefficients.reshape(len(sums), outputs, len(dense)),
        )
        v, scales = model[(_bias_row(model, outputs) + 1) * HIDDEN :], np.empty(outputs)
        for block in range(len(offsets) - 1):
            for q in range(len(sums) if offsets[block + 1] > offsets[block] else 0):
                target = aligned(len(model), np.float64)
                for index in range(offsets[block], offsets[block + 1]):
                    row = np.uint64(index)
                    for k in range(outputs):
                        scales[k] = table[q, k, row]
                    hidden = _hidden(model, outputs, dense, codes, row)
                    _add_gradient(target, outputs, scales, hidden, v, dense, codes, row)
                for j in range(len(model)):
                    sums[q, block, j] = target[j]

    @staticmethod
    @kernel
    def train_kernel(
        starts: Floats,
        dense: Floats,
        codes: Ints,
        labels: Floats,
        weights: Floats,
        offsets: Ints,
        descent: tuple[float, int, int, Any],
        seeds: Ints,
        changes: Floats,
    ) -> None:
        learning_rate, epochs, batch_size, classes = descent
        outputs = _outputs(classes)
        # Single precision, as in PyTorch, keeps a model within the fastest cache.
        model, v = aligned(changes.shape[1], np.float32), aligned(outputs * HIDDEN, np.float32)
        activations = aligned(batch_size * HIDDEN, np.float32)
        errors, steps = np.empty((batch_size, outputs), np.float32), np.empty(outputs)
        for block in range(len(changes)):
            start = starts[block % len(starts)]
            for j in range(len(model)):
                model[j] = start[j]
            for epoch in range(epochs):
                order = shuffled(offsets[block], offsets[block + 1], seeds[block], epoch)
                for first in range(0, len(order), batch_size):
                    batch = order[first : first + batch_size]
                    for k in range(outputs):
                        store(v, k, load(model, _bias_row(model, outputs) + 1 + k, HIDDEN))
                    for i in range(len(batch)):
                        hidden = _hidden(model, outputs, dense, codes, batch[i])
                        store(activations, i, hidden)
                        for k in range(outputs):
                            errors[i, k] = _logit(model, outputs, k, hidden)
                    if outputs == 1:
                        binary.to_residuals(errors.reshape(batch_size), labels, batch)
                    else:
                        softmax.to_residuals(errors, labels, batch)
                    rate = learning_rate / len(batch)
                    for i in range(len(batch)):
                        row, hidden = batch[i], load(activations, i, HIDDEN)
                        for k in range(outputs):
                            steps[k] = -rate * weights[row] * errors[i, k]
                        _add_gradient(model, outputs, steps, hidden, v, dense, codes, row)
            for j in range(len(model)):
                changes[block, j] = model[j] - np.float32(start[j])
