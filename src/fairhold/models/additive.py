"""A generalised additive model: logistic regression with a learnt shape for each quantity."""

import weakref

import numpy as np

from fairhold.arrays import Floats, Ints, kernel, ratio
from fairhold.models.grid import bin_edges, grids
from fairhold.models.linear import LOGIT_VARIANCE, Curvature, LinearModel, category_slots
from fairhold.models.walks import Walks
from fairhold.schema.definition import Schema
from fairhold.schema.features import Features

WITHIN_BINS = 0.05
"""The least variance that a quantity is taken to have within its bins."""

_EXPANDED: dict[tuple[int, bytes], Features] = {}
"""Binning costs more than a round, so it is kept for as long as the rows are."""


class Additive(LinearModel):
    """A quantity's shape is a straight line plus a weight for the bin that the value falls in.

    The parameters are those of `Logistic`, with each quantity's bins before the intercept.
    """

    def __init__(self, schema: Schema) -> None:
        self.quantities, self.columns = len(schema.quantities), len(schema.columns)
        self.grids = grids(schema.quantities)
        self.starts = np.cumsum([schema.width, *map(len, self.grids)])
        """Where each quantity's bins start among the parameters, and where the last ones end."""
        self.plain, self.width = schema.width, int(self.starts[-1])
        self.size = self.width + 1

        def joined(parts: list[Floats]) -> Floats:
            return np.concatenate([np.empty(0), *parts])

        precision, edges = self.columns / LOGIT_VARIANCE, list(map(bin_edges, self.grids))
        self._sizes = np.diff(self.starts)
        self.slots = np.array([*category_slots(schema), *self._sizes], int)
        self._walks = Walks(
            self.starts - self.plain,
            links=joined([np.append(precision / grid.steps, 0) for grid in self.grids]),
            ridges=np.repeat(precision / self._sizes, self._sizes),
        )
        self.tops = joined([np.append(grid.cuts, np.inf) for grid in self.grids])
        """Each bin's upper end."""
        self._layout = self.starts.tobytes() + self.tops.tobytes()
        self._middles = joined([(each[:-1] + each[1:]) / 2 for each in edges])
        self._spreads = joined([np.diff(each) ** 2 / 12 + WITHIN_BINS for each in edges])

    @property
    def typical_squared_length(self) -> float:
        return super().typical_squared_length + self.quantities

    def expand(self, features: Features) -> Features:
        """The features, with each quantity's bin as one more category."""
        if features.width == self.width:
            return features
        if features.width != self.plain or features.dense.shape[1] < self.quantities:
            raise ValueError(f"The model takes {self.plain} features, not {features.width}.")
        if (key := (id(features), self._layout)) not in _EXPANDED:
            _EXPANDED[key] = self._binned(features)
            weakref.finalize(features, _EXPANDED.pop, key, None)
        return _EXPANDED[key]

    def _binned(self, features: Features) -> Features:
        categories = features.codes.shape[1]
        codes = np.empty((len(features), categories + self.quantities), np.int32)
        codes[:, :categories] = features.codes
        dense = np.require(features.dense, np.float32, ["C", "W"])
        _find_bins(dense, self.tops, self.starts, codes)
        return Features(dense, codes, self.width)

    def centred_curvature(self, diagonal: Floats, weights: Floats, damping: float) -> Curvature:
        plain, quantities, mass = self.plain, self.quantities, diagonal[self.plain :]
        rest = super().centred_curvature(diagonal[:plain], weights[:plain], damping)
        if not quantities:
            return rest
        bins = self._walks.curvature(mass, weights[plain:], damping)
        # A line and its bins can stand in for each other, so they are solved for together.
        middles = self._middles - self._spread(
            ratio(self._sum(mass * self._middles), self._sum(mass))
        )
        coupling = mass * middles
        absorbed = bins.solve(coupling)
        left = self._sum(coupling * (middles - absorbed)) + self._sum(mass * self._spreads)
        complement = damping + left + rest.prior(np.ones(plain))[:quantities]

        def prior(vectors: Floats) -> Floats:
            parts = rest.prior(vectors[..., :plain]), bins.prior(vectors[..., plain:])
            return np.concatenate(parts, axis=-1)

        def solve(vectors: Floats) -> Floats:
            first, steps = rest.solve(vectors[..., :plain]), bins.solve(vectors[..., plain:])
            lines = (vectors[..., :quantities] - self._sum(coupling * steps)) / complement
            first[..., :quantities] = lines
            return np.concatenate([first, steps - absorbed * self._spread(lines)], axis=-1)

        return Curvature(solve, rest.freedom + bins.freedom, prior)

    def centred(self, parameters: Floats, totals: Floats) -> Floats:
        bins = slice(self.plain, self.width)
        mass = np.maximum(totals[bins], 0)
        means = ratio(self._sum(mass * parameters[bins]), self._sum(mass))
        centred = parameters.copy()
        centred[bins] -= self._spread(means)
        centred[-1] += means.sum()
        return centred

    def _sum(self, per_bin: Floats) -> Floats:
        return np.add.reduceat(per_bin, self._walks.offsets[:-1], axis=-1)

    def _spread(self, per_quantity: Floats) -> Floats:
        return np.repeat(per_quantity, self._sizes, axis=-1)


@kernel
def _find_bins(dense: Floats, tops: Floats, starts: Ints, codes: Ints) -> None:
    """Fill the last columns of `codes`, by a binary search that has no branch to mispredict."""
    quantities = len(starts) - 1
    for row in range(len(dense)):
        for column in range(quantities):
            value, place = dense[row, column], starts[column] - starts[0]
            left = starts[column + 1] - starts[column]
            while left > 1:
                half = left // 2
                place += half * (tops[np.uint64(place + half - 1)] < value)
                left -= half
            codes[row, column - quantities] = starts[0] + place
