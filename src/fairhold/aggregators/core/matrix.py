"""One round's updates, and the few operations from which every rule is written."""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fairhold.aggregators.core import passes as host_passes
from fairhold.aggregators.core.forms import Format, read
from fairhold.aggregators.core.values import Values, copied, empty, numbers, to_host, widened
from fairhold.arrays import Floats, Ints
from fairhold.errors import InputError

# Above this a float64 value counts as infinite, since sums of its square could overflow.
LARGEST = 1e100
_NOTHING = np.empty(0)


class Blend(NamedTuple):
    """What a rule returns. `factors` says how much of each update went in, if it is called."""

    result: Values
    factors: Callable[[], Floats] | None


class NeedsScreening(Exception):
    """A pass met a value that may not be finite. The rule is run again on the screened rows."""


class Matrix:
    """The `rows` of `values` that a rule may use.

    Screening costs a pass, so it is put off: every operation notices a value that is not finite
    in the pass that it makes anyway, and raises `NeedsScreening`.

    The values, and every vector as long as an update, stay where they lie. What has one entry for
    each client, such as distances and factors, is a NumPy array.
    """

    __slots__ = ("form", "passes", "rows", "screened", "values")

    def __init__(self, updates: Any, form: Format | None = None) -> None:
        """From updates in any form, or from `Values` with the form that they were read from."""
        self.values, self.form = (updates, form) if form else read(updates)
        self.passes: Any = host_passes
        if type(self.values) is not np.ndarray:
            self.passes = import_module("fairhold.aggregators.core.device_passes")
        if self.values.ndim != 2 or 0 in self.values.shape:
            raise InputError(
                "The updates must be an n × d array with one row for each client, "
                f"but their shape is {tuple(self.values.shape)}."
            )
        self.rows: Ints = np.arange(len(self.values))
        self.screened = False

    def __len__(self) -> int:
        return len(self.rows)

    def screen(self) -> None:
        """Leave out the rows that are not finite."""
        self.rows = np.flatnonzero(self.passes.rows_within(self.values, LARGEST))
        self.screened = True

    def require_screening(self) -> None:
        """For a rule that reads `values` itself."""
        if not self.screened:
            raise NeedsScreening

    def array(self) -> Values:
        """The rows in use, copied only if some were dropped."""
        return self.values if len(self) == len(self.values) else self.values[self.rows]

    def shares(self, weights: ArrayLike | None, among: Ints | None = None) -> Floats:
        """Each row's share of the weight, all of which goes to those `among` them if given."""
        if weights is None:
            shares = np.ones(len(self.rows))
        else:
            given = to_host(numbers("The weights", weights))
            if given.shape != (len(self.values),) or not 0 <= given.min() <= given.max() < LARGEST:
                raise InputError(
                    f"The weights must be {len(self.values)} finite numbers, one for each update, "
                    "and none negative."
                )
            shares = given[self.rows].astype(float)
        if among is not None:
            shares, everyone = np.zeros(len(shares)), shares
            shares[among] = everyone[among]
        if not (total := shares.sum()):
            self.require_screening()
            raise InputError("The weights of the updates to be averaged are all 0.")
        shares /= total
        return shares

    def vector(self, name: str, value: Any) -> Values:
        """A checked copy of an argument that has the shape of one update."""
        vector = copied(self.form.flat(f"`{name}`", value), self.values)
        if vector.shape != self.values.shape[1:] or not self._within(vector, LARGEST):
            raise InputError(f"`{name}` must be {self.values.shape[1]} finite numbers.")
        return vector

    def mean(self, among: Ints | None = None, weights: ArrayLike | None = None) -> Blend:
        """The mean of the rows at the positions `among`."""
        return self.combine(self.shares(weights, among))

    def combine(self, factors: Floats) -> Blend:
        """Σ factors[i]·update[i]; for a matrix of factors, that for each of its rows."""
        values = self.values
        if factors.ndim == 1:
            result = empty(values.shape[1], values)
            self.move(result, factors)
        elif (
            np.count_nonzero(factors) > 4 * len(factors) or len(values) * values.shape[1] < 10_000
        ):  # BLAS wins
            rows = self.array()
            self._notice(rows)
            result = self.passes.mix_rows(factors, rows)
        else:
            result = empty((len(factors), values.shape[1]), values)
            for i in range(len(result)):
                self.move(result[i], factors[i])
        return Blend(result, lambda: factors)

    def move(self, point: Values, factors: Floats, rest: float = 0.0) -> None:
        """Set `point` to rest·point + Σ factors[i]·update[i]."""
        self.passes.add_rows(self.values, self.rows, factors, rest, point, _NOTHING)
        self._notice(point)

    def distances(self, point: Values, factors: Floats = _NOTHING, rest: float = 1.0) -> Floats:
        """Each update's distance from `point`, which the same pass can `move` first."""
        squares = np.zeros(len(self.rows))
        self.passes.add_rows(self.values, self.rows, factors, rest, point, squares)
        self._notice(squares)
        self.screened = True
        return np.sqrt(squares)

    def origin(self) -> Values:
        origin = empty(self.values.shape[1], self.values)
        origin[:] = 0
        return origin

    def row(self, index: int) -> Values:
        """A copy of the update that was sent in that row."""
        return copied(self.values[index], self.values)

    def scaled(self, factors: Floats) -> Values:
        """Each update times its factor."""
        return self.array() * copied(factors, self.values)[:, None]

    def sample(self, columns: Ints) -> "Matrix":
        """A copy of the screened rows in these columns."""
        sample = Matrix(self.values[self.rows[:, None], columns], self.form)
        sample.screened = True
        return sample

    def norms(self) -> Floats:
        return self.distances(self.origin())

    def square_distances(self) -> Floats:
        """The n × n squared distances between updates."""
        squares: Floats = self.passes.pairwise_squares(self.values, self.rows)
        self._notice(squares)
        self.screened = True
        return squares

    def middle_mean(self, trim: int) -> Blend:
        """In each coordinate, the mean without the `trim` lowest and the `trim` highest values."""
        return self._central_mean(self.rows, len(self.rows) - 2 * trim, False)

    def mean_near_median(self, keep: int, among: Ints | None = None) -> Blend:
        """In each coordinate, the mean of the `keep` values nearest to the median."""
        rows = self.rows if among is None else self.rows[among]
        return self._central_mean(rows, keep, True)

    def directions(self, norms: Floats) -> Iterator[tuple[slice, Values]]:
        """The updates over their `norms`, in float64, a block of columns at a time."""
        scale = copied(1 / np.where(norms > 0, norms, np.inf)[:, None], widened(self.values[0, :1]))
        width = self.passes.block_width(len(self))
        for start in range(0, self.values.shape[1], width):
            columns = slice(start, start + width)
            yield columns, self.values[self.rows, columns] * scale

    def _central_mean(self, rows: Ints, keep: int, by_distance: bool) -> Blend:
        values = self.values
        means = empty(values.shape[1], values)
        limit = LARGEST if values.itemsize == 8 else 3.4e38

        def run(shares: Floats) -> bool:
            fits = self.passes.central_means(values, rows, keep, by_distance, limit, means, shares)
            return bool(fits)

        def factors() -> Floats:
            shares, everyone = np.zeros(len(rows)), np.zeros(len(values))
            run(shares)
            everyone[rows] = shares / len(means)
            return everyone[self.rows]

        if not run(_NOTHING):
            self.require_screening()
        return Blend(means, factors)

    def _notice(self, result: Values) -> None:
        # The root, so that a value past the limit still shows after it has been averaged.
        if not self.screened and not self._within(result, LARGEST**0.5):
            raise NeedsScreening

    def _within(self, values: Values, limit: float) -> bool:
        passes = host_passes if type(values) is np.ndarray else self.passes
        return bool(passes.rows_within(values.reshape(1, -1), limit)[0])
