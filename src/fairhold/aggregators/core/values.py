"""Numbers where a rule works on them: in a NumPy array on the host, or a tensor on a device.

A CPU tensor shares its memory with an array, so it gets the compiled passes. Nothing here imports
torch, since whoever holds a tensor has done so already.
"""

import sys
from typing import Any, TypeAlias

import numpy as np

from fairhold.arrays import Array
from fairhold.errors import InputError

Values: TypeAlias = Any
"""Contiguous float32 or float64, as an array or as a tensor."""

_PRECISIONS = frozenset(map(np.dtype, ("f4", "f8")))
APPLE_GPU = "mps"
"""It has no float64, which distances need, so the host works on a copy of its tensors."""


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def works_on_host(tensor: Any) -> bool:
    return bool(tensor.is_cpu or tensor.device.type == APPLE_GPU)


def numbers(name: str, value: Any) -> Values:
    """`value` in float32 if that holds it, or else in float64, copied only if it has to be.

    What a masked array hides is NaN.
    """
    if type(value) is np.ndarray:
        if value.dtype in _PRECISIONS:
            return np.ascontiguousarray(value)
        array = value
    elif is_tensor(value):
        return _tensor_numbers(name, value)
    else:
        rows = value if isinstance(value, list | tuple) else [value]
        masked = any(map(np.ma.isMaskedArray, rows))
        try:
            array = np.ma.asarray(value) if masked else np.asarray(value)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{name} cannot be read as an array: {error}") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    dtype = np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64
    if type(array) is not np.ndarray:
        array = np.ma.filled(array.astype(dtype), np.nan)
    return np.ascontiguousarray(array, dtype)


def _tensor_numbers(name: str, tensor: Any) -> Values:
    torch = sys.modules["torch"]
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_meta:
        raise InputError(f"{name} must be a dense tensor that holds its values.")
    on_host = works_on_host(tensor)
    if tensor.dtype not in (torch.float32, torch.float64):
        if tensor.is_complex() or tensor.is_quantized:
            raise InputError(f"{name} must hold real numbers, not {tensor.dtype}.")
        tensor = tensor.cpu() if on_host else tensor
        tensor = tensor.float() if tensor.is_floating_point() else tensor.double()
    if on_host:
        return np.ascontiguousarray(tensor.numpy(force=True))
    return tensor.detach().contiguous()


def to_host(values: Any) -> Array:
    array: Array = values.numpy(force=True) if is_tensor(values) else np.asarray(values)
    return array


def empty(shape: tuple[int, ...] | int, like: Values) -> Values:
    """In the place and precision of `like`."""
    return np.empty(shape, like.dtype) if type(like) is np.ndarray else like.new_empty(shape)


def assign(target: Values, values: Values) -> Values:
    """Copy into `target` from any place and precision."""
    if type(target) is np.ndarray:
        target[...] = to_host(values)
        return target
    return target.copy_(values if is_tensor(values) else target.new_tensor(values))


def copied(values: Values, like: Values) -> Values:
    """A copy in the place and precision of `like`."""
    if type(values) is type(like) is np.ndarray:
        return values.astype(like.dtype)
    return assign(empty(values.shape, like), values)


def widened(values: Values) -> Values:
    """In float64, where they are."""
    return values.astype(float, copy=False) if type(values) is np.ndarray else values.double()
