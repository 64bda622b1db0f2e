"""What a method may ask of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fairhold.arrays import Array, Floats, Ints
from fairhold.schema.features import Features


@dataclass(frozen=True)
class Descent:
    """Mini-batch gradient descent on a client's own rows."""

    learning_rate: float
    epochs: int = 1
    batch_size: int = 64


class Model(ABC):
    """A classifier with one flat float64 vector of parameters.

    Rows come in *blocks*, such as clients or cells: block b is rows `offsets[b]:offsets[b + 1]`,
    and may be empty. A block's result does not depend on the blocks beside it, except for rounding
    where a torch module runs 8 or more together.
    """

    size: int
    """The number of parameters."""
    outputs = 1
    """The logits of a row: one for two classes, and otherwise one for each class."""
    has_intercept = True
    """Whether the last `outputs` parameters are added to the logits, one to each, and every row has
    the same logits when the others are 0."""
    buffers: Floats = np.empty(0)
    """Running statistics, such as BatchNorm's. They are agreed apart from the parameters."""

    @abstractmethod
    def initial(self, random: np.random.Generator) -> Floats:
        """The parameters that training starts from."""

    @abstractmethod
    def logits(self, parameters: Floats, features: Features) -> Floats:
        """Each row's logit z, or with several outputs, outputs × rows."""

    @abstractmethod
    def gradients(
        self, parameters: Floats, features: Features, coefficients: Floats, offsets: Ints
    ) -> Floats:
        """Σ coefficients[q] · ∂z/∂θ over each block's logits: q × blocks × size."""

    @abstractmethod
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
        """Each block's change in parameters from descending its weighted cross-entropy.

        `starts` and the result are blocks × size. A batch's loss is the mean of weight × loss,
        and `seeds[b]` alone decides the order of block b's rows.
        """

    def place(self, values: Array) -> Any:
        """The values in single precision, as an array or a tensor, where the model computes."""
        return np.asarray(values, np.float32)

    def fetch(self, placed: Any) -> Floats:
        """Placed values, as an array."""
        return np.asarray(placed)

    def add_gradients(
        self, parameters: Floats, features: Features, coefficients: Floats, offsets: Ints, sums: Any
    ) -> None:
        """Add one set of coefficients' `gradients` to the start of the placed `sums`' rows."""
        sums[:, : self.size] += self.gradients(parameters, features, coefficients[None], offsets)[0]

    def expand(self, features: Features) -> Features:
        """The rows in the form that the model computes on. Every method takes either form."""
        return features

    def measure_buffers(self, parameters: Floats, features: Features, offsets: Ints) -> Floats:
        """The buffers that each block's rows give at these parameters: blocks × buffers."""
        return np.empty((len(offsets) - 1, 0))

    def with_buffers(self, buffers: Floats) -> Self:
        """The same model with other buffers, moved into their valid range."""
        return self
