"""Encoded rows on a torch device, where they are sent once."""

import weakref

import numpy as np
import torch
from torch import Tensor

from fairhold.models.torch_source import CPU
from fairhold.schema.features import Features

MOST_EXPANDED = 2**25
"""A matrix of more values is kept compact, and each batch is expanded when it is needed."""
MOST_BYTES = 2**31
"""Larger features stay on the host, and each batch is sent when it is needed."""

_held: dict[tuple[int, torch.device], tuple[Tensor, ...]] = {}


def gather(features: Features, rows: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """`features.matrix(rows)`, as a new tensor on the device."""
    dense, codes = _hold(features, device)
    rows = rows.to(dense.device)
    matrix = dense.index_select(0, rows)
    if codes.shape[1]:
        matrix = torch.constant_pad_nd(matrix, (0, features.width - dense.shape[1]))
        matrix.scatter_(1, codes.index_select(0, rows).long(), 1.0)
    return matrix.to(device, dtype)


def _hold(features: Features, device: torch.device) -> tuple[Tensor, ...]:
    """Kept for as long as the features are."""
    if (key := (id(features), device)) not in _held:
        arrays = features.dense, features.codes
        if features.codes.size and len(features) * features.width <= MOST_EXPANDED:
            arrays = features.matrix(), features.codes[:, :0]
        home = device if sum(array.nbytes for array in arrays) <= MOST_BYTES else CPU
        _held[key] = tuple(
            torch.from_numpy(np.require(array, requirements="W")).to(home) for array in arrays
        )
        weakref.finalize(features, _held.pop, key)
    return _held[key]
