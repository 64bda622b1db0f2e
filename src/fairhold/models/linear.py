"""Models whose logit is linear in the parameters: z = θ·φ(x), with the intercept last."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats, Ints
from fairhold.models.blocks import block_means
from fairhold.models.compiled import CompiledModel, squared_norms
from fairhold.schema.features import Features

LOGIT_VARIANCE = 16.0
"""The prior's variance of a row's logit, which the table's columns share equally."""


@dataclass(frozen=True)
class Curvature:
    """An approximation H to the Hessian of a summed loss and its prior."""

    solve: Callable[[Floats], Floats]
    """Multiplies each vector along the last axis by H⁻¹."""
    freedom: float
    """The effective number of parameters."""


class LinearModel(CompiledModel):
    """φ(x) is `quantities` standardised numbers, then features between 0 and 1, then a 1.

    The loss is convex, so reports can be checked and a Gaussian prior regularises it.
    """

    quantities: int
    columns: int
    """The columns of the table that the features are made from."""

    @property
    def typical_squared_length(self) -> float:
        """The mean of ‖φ‖² where the schema fits the rows. It depends on none of them."""
        return self.columns + 1.0

    def squared_lengths(self, features: Features) -> Floats:
        """Each row's ‖φ‖², with the intercept's 1."""
        return squared_norms(self.expand(features)) + 1

    def initial(self, random: np.random.Generator) -> Floats:
        return np.zeros(self.size)

    def slopes(self, parameters: Floats, features: Features, offsets: Ints) -> Floats:
        return block_means(self.squared_lengths(features), offsets)

    def prior(self, parameters: Floats) -> Floats:
        """The gradient of the negative log prior. The intercept has none."""
        return np.append(parameters[:-1] * self.columns / LOGIT_VARIANCE, 0)

    def curvature(self, column: Floats) -> Curvature:
        """From the Hessian's last column, Σ σ'(z)·φ(x), as if the columns were uncorrelated."""
        means, diagonal = column[:-1] / column[-1], column[:-1].copy()
        diagonal[: self.quantities] = column[-1]
        centred = self.centred_curvature(diagonal)

        def solve(vectors: Floats) -> Floats:
            weights = centred.solve(vectors[..., :-1] - vectors[..., -1:] * means)
            intercept = vectors[..., -1] / column[-1] - weights @ means
            return np.concatenate([weights, intercept[..., None]], axis=-1)

        return Curvature(solve, centred.freedom + 1)

    def centred_curvature(self, diagonal: Floats) -> Curvature:
        """The same without the intercept, from the diagonal of the loss's own Hessian."""
        inverse = 1 / (diagonal + self.columns / LOGIT_VARIANCE)
        return Curvature(lambda vectors: vectors * inverse, float(diagonal @ inverse))
