"""A linear model of K > 2 classes: one copy of a two-class model's parameters for each class."""

from collections.abc import Callable, Sequence

import numpy as np

from fairhold.arrays import Floats, Ints, kernel
from fairhold.models.linear import Curvature, LinearModel, logit, move
from fairhold.models.shuffle import shuffled
from fairhold.objectives.softmax import to_residuals
from fairhold.schema.features import Features


class Multinomial(LinearModel):
    """The parameters are a table, with a row for each of `single`'s and a column for each class."""

    def __init__(self, single: LinearModel, classes: int) -> None:
        self.single, self.outputs, self.size = single, classes, single.size * classes
        self.width, self.slots = single.width, single.slots
        self.quantities, self.columns = single.quantities, single.columns

    def by_class(self, vectors: Floats) -> Floats:
        """A first axis of classes, and a last one of `single`'s parameters."""
        table = vectors.reshape(*vectors.shape[:-1], self.single.size, self.outputs)
        return np.moveaxis(table, -1, 0)

    @property
    def typical_squared_length(self) -> float:
        return self.single.typical_squared_length

    def expand(self, features: Features) -> Features:
        return self.single.expand(features)

    def logits(self, parameters: Floats, features: Features) -> Floats:
        return np.stack([self.single.logits(own, features) for own in self.by_class(parameters)])

    def gradients(
        self, parameters: Floats, features: Features, coefficients: Floats, offsets: Ints
    ) -> Floats:
        flat = coefficients.reshape(len(coefficients) * self.outputs, len(features))
        sums = self.single.gradients(np.zeros(self.single.size), features, flat, offsets)
        return _joined(sums.reshape(-1, self.outputs, *sums.shape[1:]).swapaxes(0, 1))

    def curvature(self, column: Floats, parameters: Floats, damping: float = 0.0) -> Curvature:
        """As if the classes were uncorrelated too."""
        pairs = zip(self.by_class(column), self.by_class(parameters), strict=True)
        parts = [self.single.curvature(*pair, damping) for pair in pairs]

        def each(products: Sequence[Callable[[Floats], Floats]]) -> Callable[[Floats], Floats]:
            return lambda vectors: _joined(
                [
                    product(own)
                    for product, own in zip(products, self.by_class(vectors), strict=True)
                ]
            )

        # Adding one vector to every class's parameters changes nothing.
        freedom = sum(part.freedom for part in parts) * (1 - 1 / self.outputs)
        solve, prior = each([part.solve for part in parts]), each([part.prior for part in parts])
        return Curvature(solve, freedom, prior)

    def centred(self, parameters: Floats, totals: Floats) -> Floats:
        return _joined([self.single.centred(own, totals) for own in self.by_class(parameters)])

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
        learning_rate, epochs, batch_size, classes = descent
        errors = np.empty((batch_size, classes))
        for block in range(len(changes)):
            start = starts[block % len(starts)].reshape(-1, classes).T
            models = start.copy()
            for epoch in range(epochs):
                order = shuffled(offsets[block], offsets[block + 1], seeds[block], epoch)
                for first in range(0, len(order), batch_size):
                    batch = order[first : first + batch_size]
                    for k in range(classes):
                        model = models[k]
                        for i in range(len(batch)):
                            errors[i, k] = logit(model, dense, codes, batch[i])
                    to_residuals(errors, labels, batch)
                    rate = learning_rate / len(batch)
                    for k in range(classes):
                        move(models[k], dense, codes, batch, errors[:, k], weights, rate)
            changes[block] = (models - start).T.ravel()


def _joined(by_class: Sequence[Floats] | Floats) -> Floats:
    table = np.moveaxis(np.asarray(by_class), 0, -1)
    return table.reshape(*table.shape[:-2], table.shape[-2] * table.shape[-1])
