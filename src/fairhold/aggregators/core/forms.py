"""The forms that updates come in, and the way from each to a matrix and back."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairhold.aggregators.core.values import Values, assign, empty, is_tensor, numbers, to_host
from fairhold.errors import InputError


class Format:
    """Arrays, or tensors of the type and on the device of an `example`."""

    def __init__(self, example: Any = None) -> None:
        self.example = example

    def flat(self, name: str, value: Any) -> Values:
        """An argument that is one update."""
        return numbers(name, value)

    def restore(self, result: Values) -> Any:
        """A rule's result in this form."""
        return result if self.example is None else _as_kind(result, self.example)

    def expose(self, values: Values) -> Any:
        """A matrix for a user's own rule: a tensor if the updates held any, and not rounded."""
        if not is_tensor(self.example):
            return values
        return sys.modules["torch"].as_tensor(values, device=self.example.device)


class StateDicts(Format):
    """Mappings from names to tensors or arrays, whose floats, side by side, are the update.

    Other entries, such as counters, take their lower median, which is a value that was sent.
    """

    def __init__(self, states: Sequence[Any]) -> None:
        self._first = states[0]
        for name, entry in self._first.items():
            if not is_tensor(entry) and not isinstance(entry, np.ndarray):
                raise InputError(f"The entry {name!r} is a {type(entry).__name__}, not a tensor.")
        self._places: dict[str, slice] = {}
        self._counters: dict[str, Any] = {}
        self._size = 0
        for client, state in enumerate(states):
            self._check(f"State dict {client}", state)
        for name, entry in self._first.items():
            if _is_whole(entry):
                sent = np.sort([to_host(state[name]) for state in states], axis=0)
                self._counters[name] = sent[(len(states) - 1) // 2, ...]
            else:
                self._places[name] = slice(self._size, self._size + math.prod(entry.shape))
                self._size = self._places[name].stop
        if not self._size:
            raise InputError("The state dicts have no floating-point entries to aggregate.")
        super().__init__(max(map(self._first.get, self._places), key=lambda entry: entry.itemsize))

    def matrix(self, states: Sequence[Any]) -> Values:
        """One row for each state, where its widest entry lies."""
        like = numbers("An entry", self.example.reshape(-1)[:1])
        matrix = empty((len(states), self._size), like)
        for row, state in zip(matrix, states, strict=True):
            for name, place in self._places.items():
                assign(row[place], numbers(f"The entry {name!r}", state[name]).reshape(-1))
        return matrix

    def flat(self, name: str, value: Any) -> Values:
        if not isinstance(value, Mapping):
            return numbers(name, value)
        self._check(name, value)
        return self.matrix([value])[0]

    def restore(self, result: Values) -> Any:
        if result.ndim == 2:
            return [self.restore(row) for row in result]
        restored = {}
        for name, entry in self._first.items():
            place = self._places.get(name)
            part = self._counters[name].copy() if place is None else result[place]
            restored[name] = _as_kind(part.reshape(entry.shape), entry)
        return restored

    def _check(self, who: str, state: Any) -> None:
        if not isinstance(state, Mapping):
            raise InputError(f"{who} is a {type(state).__name__}, not a mapping.")
        for name in sorted(state.keys() ^ self._first.keys(), key=str):
            fault = "has an extra" if name in state else "lacks the"
            raise InputError(f"{who} {fault} entry {name!r}.")
        for name, entry in self._first.items():
            if (found := _outline(state[name])) != (usual := _outline(entry)):
                raise InputError(f"{who} has {name!r} as {found}, but the first has {usual}.")


ARRAYS = Format()


def read(updates: Any) -> tuple[Values, Format]:
    """The updates with one row for each client, and the form that they came in."""
    if type(updates) is np.ndarray:
        return numbers("The updates", updates), ARRAYS
    if is_tensor(updates):
        return numbers("The updates", updates), Format(updates)
    if isinstance(updates, Mapping):
        raise InputError("The updates are one mapping. For state dicts, pass a list of them.")
    first = updates[0] if isinstance(updates, list | tuple) and updates else None
    if isinstance(first, Mapping):
        form = StateDicts(updates)
        return form.matrix(updates), form
    if not is_tensor(first):
        return numbers("The updates", updates), ARRAYS
    try:
        rows = sys.modules["torch"].stack(updates)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The updates cannot be stacked: {error}") from None
    return read(rows)


def _outline(entry: Any) -> tuple[Any, ...]:
    return getattr(entry, "dtype", type(entry)), tuple(getattr(entry, "shape", ()))


def _is_whole(entry: Any) -> bool:
    if is_tensor(entry):
        return not (entry.is_floating_point() or entry.is_complex() or entry.is_quantized)
    return bool(entry.dtype.kind in "iub")


def _as_kind(values: Values, example: Any) -> Any:
    """Of the example's class, device and type, except that a mean of whole numbers is a float."""
    if isinstance(example, np.ndarray):
        return to_host(values).astype(example.dtype, copy=False)
    tensor = sys.modules["torch"].from_numpy(values) if type(values) is np.ndarray else values
    dtype = example.dtype if example.is_floating_point() else tensor.dtype
    return tensor if example.is_cpu and dtype is tensor.dtype else tensor.to(example.device, dtype)
