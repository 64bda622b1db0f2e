"""The additive model's bins, as ONNX operators."""

from collections.abc import Callable

import numpy as np

from fairhold.arrays import Floats
from fairhold.models.additive import Additive


def bin_terms(add: Callable[..., str], model: Additive, parameters: Floats, dense: str) -> str:
    """Each row's sum of its bins' weights. `add(operator, *operands)` adds a node and names it.

    `parameters` may have a second axis, of classes.
    A binary search keeps memory to rows × quantities, where comparing with every cut would not.
    """
    values = add("Gather", dense, np.arange(model.quantities), axis=1)
    place, left = add("Identity", model.starts[:-1] - model.plain), np.diff(model.starts)
    tops = add("Identity", model.tops)
    while (half := left // 2).any():
        above = add("Less", add("Gather", tops, add("Add", place, half - 1)), values)
        place, left = add("Add", place, add("Where", above, half, np.array(0))), left - half
    weights = add("Gather", parameters[model.plain : model.width], place)
    return add("ReduceSum", weights, np.array([1]), keepdims=0)
