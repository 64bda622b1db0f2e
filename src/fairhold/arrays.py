"""Array types, seeded generators and the one way that kernels are compiled."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with Numba. Sums may be reordered, but NaN and infinity keep their meaning."""
    flags = {"reassoc", "contract", "nsz", "arcp"}
    compiler = partial(numba.njit, function, nogil=True, fastmath=flags, error_model="numpy")
    try:
        return cast(Function, compiler(cache=True))
    except RuntimeError:  # Numba found no folder that it may write to, so each process compiles
        return cast(Function, compiler())


def inlined(function: Function) -> Function:
    """A part of a kernel that runs for every row, where a call would cost more than the work."""
    return cast(Function, numba.njit(inline="always")(function))


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    """An independent stream for each purpose, so no random state has to be stored or shared."""
    words = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in purpose]
    return np.random.default_rng([seed, *words])


def ratio(numerator: Array | float, denominator: Array | float, otherwise: float = 0.0) -> Floats:
    """Divide elementwise, giving `otherwise` where the denominator is zero."""
    result = np.full(np.broadcast(numerator, denominator).shape, otherwise, float)
    np.divide(numerator, denominator, out=result, where=np.not_equal(denominator, 0))
    return result


def sigmoid(logits: Array) -> Floats:
    """The logistic function, through tanh, which cannot overflow."""
    result: Floats = 0.5 + 0.5 * np.tanh(0.5 * logits)
    return result
