"""A perceptron with one hidden layer: z = v·relu(Wᵀx + b) + c."""

import math
from typing import Any

import numpy as np

from fairhold.arrays import Floats, Ints, inlined, kernel
from fairhold.lanes import aligned, load, store, total, where_positive
from fairhold.models.compiled import CompiledModel
from fairhold.models.shuffle import shuffled
from fairhold.objectives.binary import to_residuals

HIDDEN = 64


# The kernels see the parameters as rows of 64: one for each feature, then b, then v.


@inlined
def _hidden(model: Floats, dense: Floats, codes: Ints, row: np.uint64) -> Any:
    sums = load(model, len(model) // HIDDEN - 2, HIDDEN)
    for column in range(dense.shape[1]):
        sums = sums + load(model, column, HIDDEN) * dense[row, column]
    for column in range(codes.shape[1]):
        sums = sums + load(model, codes[row, column], HIDDEN)
    return where_positive(sums, sums)


@inlined
def _output_weights(model: Floats) -> Any:
    return load(model, len(model) // HIDDEN - 1, HIDDEN)


@inlined
def _add(target: Floats, index: int, lanes: Any) -> None:
    store(target, index, load(target, index, HIDDEN) + lanes)


@inlined
def _add_gradient(
    target: Floats, scale: float, hidden: Any, v: Any, dense: Floats, codes: Ints, row: np.uint64
) -> None:
    target[-1] += scale
    _add(target, len(target) // HIDDEN - 1, hidden * scale)
    back = where_positive(hidden, v * scale)
    _add(target, len(target) // HIDDEN - 2, back)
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


class MLP(CompiledModel):
    """The parameters are W (width × 64, row by row), then b, v and c."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.size = (width + 2) * HIDDEN + 1

    def layers(self, parameters: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Views of W, b, v and c."""
        rows = parameters[:-1].reshape(-1, HIDDEN)
        return rows[:-2], rows[-2], rows[-1], parameters[-1:]

    def initial(self, random: np.random.Generator) -> Floats:
        # Glorot and Bengio's uniform ranges.
        parameters = np.zeros(self.size)
        first, _, output, _ = self.layers(parameters)
        first[:] = random.uniform(-1, 1, first.shape) * math.sqrt(6 / (self.width + HIDDEN))
        output[:] = random.uniform(-1, 1, HIDDEN) * math.sqrt(6 / (HIDDEN + 1))
        return parameters

    @staticmethod
    @kernel
    def logits_kernel(parameters: Floats, dense: Floats, codes: Ints, logits: Floats) -> None:
        model = _aligned_copy(parameters)
        for row in range(len(logits)):
            hidden = _hidden(model, dense, codes, np.uint64(row))
            logits[row] = total(hidden * _output_weights(model)) + model[-1]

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
        model = _aligned_copy(parameters)
        for block in range(len(offsets) - 1):
            for q in range(len(sums) if offsets[block + 1] > offsets[block] else 0):
                target = aligned(len(model), np.float64)
                for index in range(offsets[block], offsets[block + 1]):
                    row = np.uint64(index)
                    hidden, v = _hidden(model, dense, codes, row), _output_weights(model)
                    _add_gradient(target, coefficients[q, row], hidden, v, dense, codes, row)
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
        descent: tuple[float, int, int, int],
        seeds: Ints,
        changes: Floats,
    ) -> None:
        learning_rate, epochs, batch_size, _ = descent
        # Single precision, as in PyTorch, keeps a model within the fastest cache.
        model = aligned(changes.shape[1], np.float32)
        activations = aligned(batch_size * HIDDEN, np.float32)
        errors = np.empty(batch_size, np.float32)
        for block in range(len(changes)):
            start = starts[block % len(starts)]
            for j in range(len(model)):
                model[j] = start[j]
            for epoch in range(epochs):
                order = shuffled(offsets[block], offsets[block + 1], seeds[block], epoch)
                for first in range(0, len(order), batch_size):
                    batch, v = order[first : first + batch_size], _output_weights(model)
                    for i in range(len(batch)):
                        hidden = _hidden(model, dense, codes, batch[i])
                        store(activations, i, hidden)
                        errors[i] = total(hidden * v) + model[-1]
                    to_residuals(errors, labels, batch)
                    rate = learning_rate / len(batch)
                    for i in range(len(batch)):
                        row, hidden = batch[i], load(activations, i, HIDDEN)
                        step = -rate * weights[row] * errors[i]
                        _add_gradient(model, step, hidden, v, dense, codes, row)
            for j in range(len(model)):
                changes[block, j] = model[j] - np.float32(start[j])
