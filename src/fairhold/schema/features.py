"""Encoded rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairhold.arrays import Ints


@dataclass(frozen=True)
class Features:
    """A matrix of `width` columns, kept compact: quantities first, then one-hot categories.

    `codes[row, j]` is the matrix column in which the row's j-th category puts its 1.
    Both arrays are C-contiguous. There is no intercept column.
    """

    dense: NDArray[np.float32]
    codes: NDArray[np.int32]
    width: int

    def __len__(self) -> int:
        return len(self.dense)

    def take(self, rows: Ints) -> "Features":
        """A copy of the given rows."""
        return Features(self.dense.take(rows, axis=0), self.codes.take(rows, axis=0), self.width)

    def matrix(self, rows: Ints | slice = slice(None)) -> NDArray[np.float32]:
        """The given rows as an ordinary matrix."""
        dense = self.dense[rows]
        matrix = np.zeros((len(dense), self.width), np.float32)
        matrix[:, : dense.shape[1]] = dense
        np.put_along_axis(matrix, self.codes[rows], 1.0, axis=1)
        return matrix
