"""Many blocks through a module at once, each with its own parameters, by `torch.func.vmap`.

A small module spends its time in Python, which a stack of blocks pays for once. BLAS rounds a
product by its place in memory, so a stacked block's result is its lone result only to rounding.
"""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from fairhold.arrays import Floats, Ints
from fairhold.models.shuffle import shuffled
from fairhold.models.torch_source import CPU, Ports, backward, input_type, seeded, trainable

CPU_VALUES, DEVICE_VALUES = 2**20, 2**28
"""The values that a stack may hold: what stays in a processor's cache, or 1 GiB in float32."""
FEWEST_BLOCKS = 8
"""Fewer do not repay the work of stacking them."""
STEP_COST = 2.5
"""What a step on a stack costs in Python, in steps of a lone block."""
MOST_ROWS = 1024
"""Of one block, in one call of the module."""


@dataclass(frozen=True)
class Stacking:
    """How to stack a module that has been seen to give the same gradients that way."""

    layouts: tuple[tuple[int, ...], ...]
    """The order in memory of each stacked gradient's axes, which its parameter is given too."""
    block_values: int
    row_values: int
    """What a step holds for each block, and for each of its rows."""
    budget: int

    @classmethod
    def of(cls, module: nn.Module, ports: Ports, training: bool) -> "Stacking | None":
        """None if the module is too large, draws random numbers, branches on its values, mixes
        its rows as BatchNorm does in training, or has an operation that `vmap` lacks."""
        parameters = trainable(module)
        device, size = parameters[0].device, sum(each.numel() for each in parameters)
        budget = CPU_VALUES if device == CPU else DEVICE_VALUES
        if 2 * size * FEWEST_BLOCKS > budget:
            return None
        try:
            with seeded(0, device), torch.enable_grad():
                layouts, row_values = _try(copy.deepcopy(module).train(training), ports)
        except Exception:  # the user's code, under a transform that it need not support
            return None
        return cls(layouts, 2 * size, row_values, budget)

    def room(self, length: int) -> int:
        """How many blocks of so many rows fit in a stack."""
        return self.budget // (self.block_values + self.row_values * length)

    def stacks(self, sizes: Ints, batch_size: int) -> Iterator[tuple[Ints, int]]:
        """The blocks that gain by it, in stacks with the largest first, and their batch's rows."""
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        # A stack takes as many steps as its largest block, so the very largest may do better alone.
        steps = np.r_[np.ceil(sizes[order] / batch_size), 0]
        first = int(np.argmin(steps.cumsum() - steps + STEP_COST * steps))
        while first < len(order):
            length = min(int(sizes[order[first]]), batch_size)
            left, room = len(order) - first, self.room(length)
            if min(left, room) < FEWEST_BLOCKS or length > MOST_ROWS:
                first += 1
                continue
            count = room if left >= room + FEWEST_BLOCKS else left  # strand none
            yield order[first : first + count], length
            first += count

    def copies(self, values: Sequence[Tensor]) -> list[Tensor]:
        """Stacked parameters of our own, laid out so that a step reads and writes in order."""
        return [
            each.permute(layout)
            .clone(memory_format=torch.contiguous_format)
            .movedim(tuple(range(len(layout))), layout)
            for each, layout in zip(values, self.layouts, strict=True)
        ]


Stacked = Callable[[Sequence[Tensor], Tensor], tuple[Tensor, list[Tensor]]]


def stacked(module: nn.Module, ports: Ports) -> Stacked:
    """A function of stacked parameters, and of blocks × rows × width inputs for the first of those
    blocks. It returns their logits, and the leaves to differentiate them in."""
    names = [name for name, each in module.named_parameters() if each.requires_grad]
    # Looking for tied weights in every call would cost as much as a small layer.
    tied = len([*module.parameters()]) < len([*module.named_parameters(remove_duplicate=False)])

    def logits(rows: Tensor, *values: Tensor) -> Tensor:
        parameters = dict(zip(names, values, strict=True))
        call = partial(torch.func.functional_call, module, parameters, tie_weights=tied)
        return ports.logits(call, rows)

    def run(values: Sequence[Tensor], inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        leaves = [each[: len(inputs)].detach().requires_grad_() for each in values]
        return torch.func.vmap(logits)(inputs, *leaves), leaves

    return run


def epoch_of(firsts: Ints, sizes: Ints, seeds: Ints, epoch: int, batch: int) -> tuple[Ints, Floats]:
    """The rows of each step, and their shares in its mean loss: steps × blocks × batch.

    A batch is padded with its block's first row, at a share of 0.
    """
    steps = -(-int(sizes.max()) // batch)
    rows = np.repeat(firsts[:, None], steps * batch, axis=1).astype(np.int64)
    for own, first, size, seed in zip(rows, firsts, sizes, seeds, strict=True):
        own[:size] = shuffled(int(first), int(first + size), int(seed), epoch)
    counts = np.clip(sizes - batch * np.arange(steps)[:, None], 0, batch)[..., None]
    shares = (np.arange(batch) < counts) / np.maximum(counts, 1)
    return rows.reshape(len(sizes), steps, batch).swapaxes(0, 1), shares


def _try(module: nn.Module, ports: Ports) -> tuple[tuple[tuple[int, ...], ...], int]:
    """Raise unless two padded blocks get the gradients that they get alone, without padding."""
    own, used, saved = trainable(module), 3, []
    device, dtype = own[0].device, input_type(module)
    values = [
        each.detach() + 0.02 * torch.randn(2, *each.shape, dtype=each.dtype, device=device)
        for each in own
    ]
    inputs = torch.rand(2, 2 * used, ports.width, dtype=dtype, device=device)
    scales = (torch.arange(2 * used, device=device) < used).to(dtype).expand(2, -1)
    if ports.outputs > 1:
        scales = scales[..., None] * torch.randn(ports.outputs, dtype=dtype, device=device)

    def count(tensor: Tensor) -> Tensor:
        saved.append(tensor.numel())
        return tensor.detach()

    def alone(block: int, rows: int) -> tuple[tuple[Tensor, ...], int]:
        saved.clear()
        for parameter, value in zip(own, values, strict=True):
            parameter.detach().copy_(value[block])
        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            logits = ports.logits(module, inputs[block, :rows].clone())
        return backward(logits, own, scales[block, :rows]), sum(saved)

    lone = [alone(block, used) for block in range(2)]
    with warnings.catch_warnings(action="error"):  # vmap warns of an operation that it lacks
        logits, leaves = stacked(module, ports)(values, inputs.clone())
        together = backward(logits, leaves, scales)
    copy.deepcopy(module)  # fails if it keeps a tensor of its last call
    for block, (gradients, _) in enumerate(lone):
        found = torch.cat([each[block].reshape(-1) for each in together])
        expected = torch.cat([each.reshape(-1) for each in gradients])
        if not (found - expected).norm() <= torch.finfo(dtype).eps ** 0.5 * expected.norm():
            raise ValueError("Its gradients differ when it is stacked.")
    layouts = (
        tuple(sorted(range(1, g.dim()), key=lambda axis: -int(g.stride()[axis]))) for g in together
    )
    row_values = (alone(0, 2 * used)[1] - lone[0][1]) // used
    return tuple((0, *layout) for layout in layouts), max(row_values, ports.width)
