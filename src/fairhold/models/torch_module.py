"""Any `torch.nn.Module` as a model.

Its tensors are of three kinds. *Parameters* are those that require a gradient. *Buffers* are the
floating-point buffers that training changes. The rest, such as frozen layers and counters, are
*constants*: they never travel, and are saved with the model.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import pairwise
from typing import Self

import msgspec
import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from fairhold.arrays import Array, Floats, Ints
from fairhold.errors import InputError
from fairhold.models.base import Descent, Model
from fairhold.models.blocks import shuffled
from fairhold.models.torch_source import (
    ModuleSource,
    as_logits,
    find_device,
    input_type,
    instantiate,
    moving_buffers,
    reseed,
    seeded,
)
from fairhold.objectives.torch_loss import residuals
from fairhold.schema.features import Features

SLOPE_ROWS = 8
"""How many of a block's rows estimate its slope. Each costs a backward pass."""
_TRIAL_ROWS = 8
_LAYOUT = ".layout"


class TorchModel(Model):
    """A user's module, run in mini-batches on a private copy.

    Only `train` and `measure_buffers` use training mode. A cell holds one label, so statistics of
    its batches would give that label away.
    """

    def __init__(self, source: ModuleSource, width: int, device: str = "cpu") -> None:
        self.width = width
        self.device = find_device(device)
        self._factory = None if isinstance(source, nn.Module) else source
        # One fixed seed gives every site the same constants.
        module = instantiate(source, width, seed=0)
        moving = moving_buffers(module, width)
        self._statistics = [name for name in moving if module.get_buffer(name).is_floating_point()]
        self._counters = {n: module.get_buffer(n).clone() for n in {*moving} - {*self._statistics}}
        self._module = module.to(self.device)
        self._type = input_type(module)
        self._chunk = min(max(2**19 // width, 16), 1024)
        self._given = _flatten(_trainable(module))
        self.size = len(self._given)
        self.buffers = _flatten(self._buffers())
        self.has_intercept = self._ends_in_intercept()
        """Whether adding 1 to the last parameter adds 1 to every logit."""

    def initial(self, random: np.random.Generator) -> Floats:
        """A module's own weights, or those that its function draws."""
        if self._factory is None:
            return self._given.copy()
        seed = int(random.integers(2**62))
        return _flatten(_trainable(instantiate(self._factory, self.width, seed)))

    def logits(self, parameters: Floats, features: Features) -> Floats:
        logits = np.empty(len(features))
        with self._loaded(parameters), torch.no_grad():
            for rows in _slices(0, len(features), self._chunk):
                logits[rows] = _flatten([self._forward(self._inputs(features, rows))])
        return logits

    def gradients(
        self, parameters: Floats, features: Features, coefficients: Floats, offsets: Ints
    ) -> Floats:
        sums = np.zeros((len(coefficients), len(offsets) - 1, self.size))
        with self._loaded(parameters) as trainable, np.errstate(invalid="ignore"):
            for block, (first, stop) in enumerate(pairwise(offsets)):
                for rows in _slices(first, stop, self._chunk):
                    logits = self._forward(self._inputs(features, rows))
                    for q, scales in enumerate(self._tensor(coefficients[:, rows])):
                        sums[q, block] += _flatten(_backward(logits, trainable, scales, keep=True))
        return sums

    def slopes(self, parameters: Floats, features: Features, offsets: Ints) -> Floats:
        slopes = np.zeros(len(offsets) - 1)
        with self._loaded(parameters) as trainable, np.errstate(invalid="ignore", over="ignore"):
            for block, (first, stop) in enumerate(pairwise(offsets)):
                rows = np.linspace(first, stop - 1, min(stop - first, SLOPE_ROWS)).astype(int)
                for row in self._inputs(features, rows):
                    gradient = _flatten(_backward(self._forward(row[None]), trainable))
                    slopes[block] += gradient @ gradient / len(rows)
        return slopes

    def train(
        self,
        starts: Floats,
        features: Features,
        labels: Floats,
        weights: Floats,
        offsets: Ints,
        descent: Descent,
        seeds: Ints,
    ) -> Floats:
        changes = np.zeros((len(offsets) - 1, self.size))
        size = descent.batch_size
        with self._loaded(self._given, training=True) as trainable, np.errstate(all="ignore"):
            values, start = [parameter.detach() for parameter in trainable], None
            for block in np.flatnonzero(np.diff(offsets)).tolist():
                first, stop, seed = int(offsets[block]), int(offsets[block + 1]), int(seeds[block])
                _fill(values, starts[block])
                if start is None or starts.strides[0]:
                    start = _flatten(values)  # as the module rounds it
                self._reset_buffers()
                reseed(seed, self.device)
                for epoch in range(descent.epochs):
                    order = shuffled(first, stop, seed, epoch)
                    for part in _slices(0, len(order), size * max(self._chunk // size, 1)):
                        rows = order[part]
                        batches = self._batches(features, labels, weights, rows, descent)
                        self._descend(trainable, values, batches, descent)
                changes[block] = _flatten(values) - start
        return changes

    def measure_buffers(self, parameters: Floats, features: Features, offsets: Ints) -> Floats:
        measured = np.tile(self.buffers, (len(offsets) - 1, 1))
        if not measured.size:
            return measured
        norms = {norm: norm.momentum for norm in self._batch_norms()}
        try:
            for block in np.flatnonzero(np.diff(offsets) > 1):
                # Rows come sorted by label, and a batch must be a fair sample of them.
                order = shuffled(int(offsets[block]), int(offsets[block + 1]), 0, 0)
                with self._loaded(parameters, training=True), torch.no_grad():
                    for norm in norms:
                        if norm.training:
                            norm.reset_running_stats()
                            norm.momentum = None  # a plain mean over the batches
                    for rows in np.array_split(order, -(-len(order) // self._chunk)):
                        self._module(self._inputs(features, rows))
                    measured[block] = _flatten(self._buffers())
        finally:
            for norm, momentum in norms.items():
                norm.momentum = momentum
        return measured

    def with_buffers(self, buffers: Floats) -> Self:
        floors = [
            0.0 if name.endswith(("var", "variance")) else -np.inf for name in self._statistics
        ]
        sizes = np.array([buffer.numel() for buffer in self._buffers()], int)
        model = copy.copy(self)
        model.buffers = np.maximum(buffers, np.repeat(floors, sizes))
        return model

    def module(self, parameters: Floats) -> nn.Module:
        """A new module with these parameters and buffers, on the CPU and in evaluation mode."""
        with self._loaded(parameters):
            return copy.deepcopy(self._module).cpu()

    def constants(self) -> Array:
        """The constants, and the other tensors' names and shapes, as bytes to save."""
        tensors = self._constants(self.module(self._given))
        tensors[_LAYOUT] = torch.tensor(list(self._layout()), dtype=torch.uint8)
        copies = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
        return np.frombuffer(safetensors.torch.save(copies), np.uint8)

    def with_constants(self, saved: Array) -> Self:
        """The same model with the constants that were saved, if they are of the same module."""
        tensors = safetensors.torch.load(saved.tobytes())
        if bytes(tensors.pop(_LAYOUT).tolist()) != self._layout():
            raise InputError(
                "This is not the torch module that was saved: "
                "its tensors differ in name, shape or type, or in which are frozen."
            )
        model = copy.copy(self)
        model._module = copy.deepcopy(self._module)
        model._module.load_state_dict(tensors, strict=False)
        model._counters = {name: tensors.get(name, kept) for name, kept in self._counters.items()}
        return model

    def _ends_in_intercept(self) -> bool:
        """Tried on random rows and parameters, since a module may start from zeros."""
        random = np.random.default_rng(0)
        rows = random.normal(size=(_TRIAL_ROWS, self.width)).astype(np.float32)
        features = Features(rows, np.empty((len(rows), 0), np.int32), self.width)
        parameters = self._given + random.normal(0, 0.02, self.size)
        with self._loaded(parameters), torch.no_grad():
            inputs, last = self._inputs(features, slice(None)), _trainable(self._module)[-1]
            before = _flatten([self._forward(inputs)])
            rounding = max(8 * torch.finfo(last.dtype).eps, 1e-6)
            for shift in (1.0, -32.0, 32.0):  # far enough to meet a clamp or a ReLU
                moved = parameters[-last.numel() :].copy()
                moved[-1] += shift
                _fill([last], moved)
                error = abs(_flatten([self._forward(inputs)]) - before - shift)
                if not (error <= rounding * (abs(before) + abs(shift))).all():
                    return False
        return True

    def _batches(
        self, features: Features, labels: Floats, weights: Floats, rows: Ints, descent: Descent
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each batch's inputs and labels, and each row's share in the step."""
        size = descent.batch_size
        sizes = [min(size, len(rows) - first) for first in range(0, len(rows), size)]
        rates = weights[rows] / np.repeat(sizes, sizes) * -descent.learning_rate
        tensors = self._inputs(features, rows), self._tensor(labels[rows]), self._tensor(rates)
        return zip(*(each.split_with_sizes(sizes) for each in tensors), strict=True)

    def _descend(
        self,
        trainable: list[Tensor],
        values: list[Tensor],
        batches: Iterator[tuple[Tensor, Tensor, Tensor]],
        descent: Descent,
    ) -> None:
        # Passing back the loss's derivative in z, with the step size folded in,
        # spares a loss, its graph and an optimiser, which cost more than a small network.
        for inputs, labels, rates in batches:
            alone = inputs.shape[0] == 1
            for norm in self._batch_norms() if alone else ():
                norm.eval()  # one row has no variance
            logits = self._forward(inputs)
            steps = _backward(logits, trainable, residuals(logits, labels).mul_(rates))
            torch._foreach_add_(values, steps)
            if alone:
                self._module.train()

    @contextmanager
    def _loaded(self, parameters: Floats, *, training: bool = False) -> Iterator[list[Tensor]]:
        """Put the module in a state that owes nothing to earlier calls, and give its parameters."""
        trainable = _trainable(self._module.train(training))
        _fill([parameter.detach() for parameter in trainable], parameters)
        self._reset_buffers()
        with seeded(0, self.device), self._repeatable(), torch.enable_grad():
            yield trainable

    def _reset_buffers(self) -> None:
        if self._statistics:
            _fill([buffer.detach() for buffer in self._buffers()], self.buffers)
        for name, counter in self._counters.items():
            self._module.get_buffer(name).copy_(counter)

    def _repeatable(self) -> AbstractContextManager[object]:
        if self.device.type != "cuda":
            return nullcontext()
        # cuDNN rounds to TF32 by default, and has no gradient for an RNN in evaluation mode.
        usable = not any(isinstance(part, nn.RNNBase) for part in self._module.modules())
        return torch.backends.cudnn.flags(enabled=usable, deterministic=True, allow_tf32=False)

    def _forward(self, inputs: Tensor) -> Tensor:
        return as_logits(self._module(inputs), inputs.shape[0])

    def _inputs(self, features: Features, rows: Ints | slice) -> Tensor:
        return torch.from_numpy(features.matrix(rows)).to(self.device, self._type)

    def _tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(values.copy()).to(self.device, self._type)

    def _buffers(self) -> list[Tensor]:
        return [self._module.get_buffer(name) for name in self._statistics]

    def _batch_norms(self) -> list[_BatchNorm]:
        return [part for part in self._module.modules() if isinstance(part, _BatchNorm)]

    def _constants(self, module: nn.Module) -> dict[str, Tensor]:
        return {
            name: tensor
            for name, tensor in module.state_dict(keep_vars=True).items()
            if isinstance(tensor, Tensor)
            and not tensor.requires_grad
            and name not in self._statistics
        }

    def _layout(self) -> bytes:
        tensors = [*self._module.named_parameters(), *self._module.named_buffers()]
        return msgspec.json.encode(
            [
                (name, list(each.shape), str(each.dtype), each.requires_grad)
                for name, each in tensors
            ]
        )


def _trainable(module: nn.Module) -> list[Tensor]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def _backward(
    logits: Tensor, trainable: list[Tensor], scales: Tensor | None = None, *, keep: bool = False
) -> tuple[Tensor, ...]:
    return torch.autograd.grad(logits, trainable, scales, keep, materialize_grads=True)


def _flatten(tensors: Sequence[Tensor]) -> Floats:
    if not tensors:
        return np.empty(0)
    flat = torch.cat([tensor.detach().to_dense().reshape(-1) for tensor in tensors])
    return flat.cpu().double().numpy()


def _fill(tensors: Sequence[Tensor], values: Floats) -> None:
    parts = torch.from_numpy(values.copy()).split_with_sizes([each.numel() for each in tensors])
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.copy_(part.view_as(tensor))


def _slices(first: int, stop: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, stop)) for start in range(first, stop, size))
