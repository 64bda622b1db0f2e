"""What the built-in models share: the step from `Model`'s arguments to a kernel's."""

from abc import abstractmethod
from typing import Any

import numpy as np

from fairhold.arrays import Array, Floats, Ints
from fairhold.models.base import Descent, Model
from fairhold.schema.features import Features


class CompiledModel(Model):
    """A model whose three kernels read compact features, so a category costs one addition.

    Kernels check no bounds and are compiled again for every new type of argument, so shapes are
    checked and types are fixed here.
    """

    width: int
    """The width of expanded features."""

    @staticmethod
    @abstractmethod
    def logits_kernel(parameters: Floats, dense: Floats, codes: Ints, logits: Floats) -> None:
        """Fill in `logits`."""

    @staticmethod
    @abstractmethod
    def gradients_kernel(
        parameters: Floats,
        dense: Floats,
        codes: Ints,
        coefficients: Floats,
        offsets: Ints,
        sums: Floats,
    ) -> None:
        """Add to `sums`, which is q × blocks × size."""

    @staticmethod
    @abstractmethod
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
        """Fill in `changes`. `starts` has a row for each block, or one for them all.

        `descent` is the learning rate, the epochs, the batch size and the number of classes.
        That is `None` for two, which Numba compiles apart, with no loop over outputs.
        """

    def logits(self, parameters: Floats, features: Features) -> Floats:
        logits = np.empty(self._logits_shape(features))
        self.logits_kernel(_fixed(parameters, np.float64, self.size), *self._rows(features), logits)
        return logits

    def gradients(
        self, parameters: Floats, features: Features, coefficients: Floats, offsets: Ints
    ) -> Floats:
        sums = np.zeros((len(coefficients), len(offsets) - 1, self.size))
        self.gradients_kernel(
            _fixed(parameters, np.float64, self.size),
            *self._rows(features),
            _fixed(coefficients, np.float64, len(coefficients), *self._logits_shape(features)),
            _offsets(offsets, features),
            sums,
        )
        return sums

    def train(
        self,
        starts: Floats,
        features: Features,
        labels: Floats,
        weights: Floats,
        offsets: Ints,
        descent: Descent,
        seeds: Ints,
    ) -> Floats:
        changes = np.empty((len(offsets) - 1, self.size))
        distinct = starts if starts.strides[0] else starts[:1]
        batch_size = min(descent.batch_size, len(features) + 1)
        classes = None if self.outputs == 1 else self.outputs
        self.train_kernel(
            _fixed(distinct, np.float64, len(distinct), self.size),
            *self._rows(features),
            _fixed(labels, np.float32, len(features)),
            _fixed(weights, np.float32, len(features)),
            _offsets(offsets, features),
            (float(descent.learning_rate), descent.epochs, batch_size, classes),
            _fixed(seeds, np.int64, len(changes)),
            changes,
        )
        return changes

    def _logits_shape(self, features: Features) -> tuple[int, ...]:
        return (len(features),) if self.outputs == 1 else (self.outputs, len(features))

    def _rows(self, features: Features) -> tuple[Floats, Ints]:
        features = self.expand(features)
        if features.width != self.width:
            raise ValueError(f"The model takes {self.width} features, not {features.width}.")
        dense = _fixed(features.dense, np.float32, *features.dense.shape)
        codes = _fixed(features.codes, np.int32, len(dense), features.codes.shape[1])
        # An unsigned index spares Numba its test for a negative one.
        return dense, codes.view(np.uint32)


def _fixed(values: Array, dtype: type[np.generic], *shape: int) -> Array:
    array = np.ascontiguousarray(values, dtype)
    if array.shape != shape:
        raise ValueError(f"Expected an array of shape {shape}, not {array.shape}.")
    return array if array.flags.writeable else array.copy()


def _offsets(offsets: Ints, features: Features) -> Ints:
    if offsets[-1] > len(features):
        raise ValueError(f"The blocks end at row {offsets[-1]} of {len(features)}.")
    return np.array(offsets, np.int64)


def squared_norms(features: Features) -> Floats:
    """Each row's ‖x‖²."""
    norms: Floats = np.einsum("ij,ij->i", features.dense, features.dense, dtype=np.float64)
    norms += features.codes.shape[1]
    return norms
