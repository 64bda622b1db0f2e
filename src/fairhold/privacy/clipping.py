"""How much one row can add to a sum of features. The schema alone decides it."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Floats
from fairhold.models.base import Model
from fairhold.models.linear import LinearModel
from fairhold.objectives.base import objective_of
from fairhold.objectives.strata import BINARY
from fairhold.privacy.settings import Unprotectable
from fairhold.schema.features import Features

RARE = 0.1
"""The share of rows below which a feature is measured no more finely."""


@dataclass(frozen=True)
class Clip:
    """An ellipsoid that holds a typical row. A row outside it gets less weight, the same in every
    round, so that the reports are still those of one convex loss."""

    model: LinearModel
    axes: Floats
    """Its half-width along each feature, to which that feature's noise is proportional."""

    @classmethod
    def ball(cls, model: Model) -> "Clip":
        """The same noise for every feature, since a rare one is what would single a row out."""
        linear = _linear(model)
        return cls(linear, np.full(linear.width + 1, np.sqrt(linear.typical_squared_length)))

    @classmethod
    def by_rarity(cls, model: Model, frequencies: Floats) -> "Clip":
        """Less noise on rare features and more on common ones, which gets more from a budget."""
        linear = _linear(model)
        bins = linear.width - len(frequencies)
        shares = np.concatenate([frequencies, np.full(bins, linear.quantities / max(bins, 1)), [1]])
        return cls(linear, np.sqrt((shares + RARE) * np.sum(shares / (shares + RARE))))

    @property
    def reach(self) -> float:
        """The greatest length of a row's coefficients for one field."""
        return objective_of(max(self.model.outputs, BINARY)).REACH

    @property
    def widths(self) -> Floats:
        """The unit of each parameter, in which one row moves a sum by 1 at most."""
        return self.reach * np.repeat(self.axes, self.model.outputs)

    def coefficients(self, fields: tuple[str, ...], wanted: Floats) -> Floats:
        """Each row's coefficients for each field, brought within reach.

        Parameters can be chosen so that one row's are NaN, which no noise would hide.
        """
        wanted = np.nan_to_num(wanted).clip(-self.reach, self.reach)
        squares = np.square(wanted, dtype=float).reshape(len(fields), self.model.outputs, -1)
        lengths = np.sqrt(np.equal.outer(fields, fields) @ squares.sum(axis=1))
        shares = self.reach / np.maximum(lengths, self.reach)
        return np.asarray(wanted * (shares if wanted.ndim == 2 else shares[:, None]))

    @property
    def protection(self) -> float:
        """The default's noise on each coordinate: a third of the length of a typical row of the
        table. A model's bins only repeat its numbers, so they add none."""
        return float(np.sqrt(self.model.columns + 1) / 3)

    def weights(self, features: Features) -> Floats:
        """What brings each row inside."""
        rows, scales = self.model.expand(features), self.axes**-2
        lengths = np.square(rows.dense, dtype=float) @ scales[: rows.dense.shape[1]]
        lengths += scales[rows.codes].sum(axis=1) + scales[-1]
        return np.asarray(np.minimum(lengths**-0.5, 1))


def _linear(model: Model) -> LinearModel:
    if not isinstance(model, LinearModel):
        raise Unprotectable("Only a linear model's rows can be clipped, and so protected.")
    return model
