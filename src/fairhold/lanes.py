"""What kernels need of the processor and Numba does not offer: SIMD vectors, alignment, prefetch.

Numba passes every small array through memory, which makes a layer of 64 units ten times slower
than it need be. `Lanes` are LLVM's own vectors, which it splits to fit any processor. They exist
only inside kernels, and nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

from fairhold.arrays import Floats, kernel

CACHE_LINE = 64
_typed: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)


class Lanes(types.Type):  # type: ignore[misc]
    """The type of `count` floats."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Layout(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


@kernel
def aligned(size: int, dtype: DTypeLike) -> Floats:
    """Zeros that start on a cache line: a load that straddles two takes twice as long."""
    padded = np.zeros(size + CACHE_LINE, dtype)
    skip = -np.int64(padded.ctypes.data) % CACHE_LINE // padded.itemsize
    return padded[skip : skip + size]


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: Lanes) -> Any:
    """Of the `args[1]`-th run of lanes in the array `args[0]`."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    vector = context.get_value_type(lanes)
    offset = builder.mul(index, index.type(lanes.count))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


@_typed
def load(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """The `index`-th run of `count` values in a contiguous array. `count` is a constant."""
    lanes = Lanes(array.dtype, count.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, lanes), align=4)

    return lanes(array, index, count), build


@_typed
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write where `load` reads."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, lanes), align=4)

    return types.void(array, index, Lanes(array.dtype, lanes.count)), build


@_typed
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to fetch the element at a flat index into the cache. Past the end it does nothing."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, Lanes(array.dtype, 1))
        flag = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(2), flag(1)])  # read, to L2, as data

    return types.void(array, types.intp), build


def exchanger(exchanges: Sequence[tuple[int, int]], group: int, count: int) -> Callable[..., None]:
    """Compile a small sorting network that runs in registers, on every lane at once.

    The result is called as `(tile, low, high)`. The tile has rows of `count` values. The network's
    inputs are the `group` rows from row `low`, then those from row `high`.
    """

    @_typed
    def run(typing: Any, tile: Any, low: Any, high: Any) -> Any:
        line = Lanes(tile.dtype, CACHE_LINE * 8 // tile.dtype.bitwidth)
        lines = count // line.count

        def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
            index = args[1].type
            firsts = [(args[0], builder.mul(row, index(lines))) for row in args[1:]]
            starts = [_address(context, builder, signature, first, line) for first in firsts]
            for part in range(lines):
                places = {
                    wire: builder.gep(starts[wire // group], [index(wire % group * lines + part)])
                    for wire in sorted({wire for pair in exchanges for wire in pair})
                }
                wires = {wire: builder.load(place, align=4) for wire, place in places.items()}
                for i, j in exchanges:
                    a, b = wires[i], wires[j]
                    wires[i] = builder.select(builder.fcmp_ordered("<", a, b), a, b)
                    wires[j] = builder.select(builder.fcmp_ordered(">", a, b), a, b)
                for wire, place in places.items():
                    builder.store(wires[wire], place, align=4)

        return types.void(tile, types.intp, types.intp), build

    return run


@_typed
def where_positive(typing: Any, test: Any, lanes: Any) -> Any:
    """`lanes` where `test` is positive or NaN, and 0 elsewhere."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = args[0].type(None)
        return builder.select(builder.fcmp_unordered(">", args[0], zero), args[1], zero)

    return lanes(test, lanes), build


@_typed
def total(typing: Any, lanes: Any) -> Any:
    """The sum of a power of two of lanes, by halves."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            mask = ir.VectorType(cgutils.int32_t, half)
            low, high = (
                builder.shuffle_vector(vector, vector, mask(list(range(start, start + half))))
                for start in (0, half)
            )
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, cgutils.int32_t(0))

    return lanes.dtype(lanes), build


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    """Let `lanes <symbol> other` work, where `other` is lanes or one number for them all."""

    @_typed
    def apply(typing: Any, lanes: Any, other: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            left, right = args
            if other != lanes:
                number = context.cast(builder, right, other, lanes.dtype)
                first = builder.insert_element(left, number, cgutils.int32_t(0))
                everywhere = ir.VectorType(cgutils.int32_t, lanes.count)(None)
                right = builder.shuffle_vector(first, first, everywhere)
            return getattr(builder, instruction)(left, right)

        return lanes(lanes, other), build

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Lanes) else None)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
