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
from fairhold.models.shuffle import shuffled
from fairhold.models.torch_layout import in_layout
from fairhold.models.torch_rows import gather
from fairhold.models.torch_source import (
    ModuleSource,
    Ports,
    backward,
    find_device,
    input_type,
    instantiate,
    lay_out,
    moving_buffers,
    reseed,
    seeded,
    trainable,
)
from fairhold.models.torch_stack import MOST_ROWS, Stacking, epoch_of, stacked
from fairhold.objectives.torch_loss import residuals
from fairhold.schema.features import Features

_TRIAL_ROWS = 8
_LAYOUT = ".layout"


class TorchModel(Model):
    """A user's module, run in mini-batches on a private copy.

    Only `train` and `measure_buffers` use training mode. A cell holds one label, so statistics of
    its batches would give that label away. Blocks run in stacks where the module allows it, and
    otherwise one by one.
    """

    def __init__(
        self,
        source: ModuleSource,
        width: int,
        device: str = "cpu",
        outputs: int = 1,
        image: tuple[int, ...] = (),
    ) -> None:
        self.width, self.outputs = width, outputs
        ports = Ports(width, outputs, image)
        self.device = find_device(device)
        self._factory = None if isinstance(source, nn.Module) else source
        # One fixed seed gives every site the same constants.
        module = instantiate(source, ports, seed=0)
        moving = moving_buffers(module, ports)
        self._ports = ports = lay_out(module, ports, self.device)
        self._statistics = [name for name in moving if module.get_buffer(name).is_floating_point()]
        self._counters = {n: module.get_buffer(n).clone() for n in {*moving} - {*self._statistics}}
        self._module = module.to(self.device)
        self._type = input_type(module)
        self._chunk = min(max(2**19 // width, 16), MOST_ROWS)
        self._given = _flatten(trainable(module))
        self.size = len(self._given)
        self.buffers = _flatten(self._buffers())
        with self._repeatable():
            self._evaluating = Stacking.of(module, ports, training=False)
            self._training = None if moving else Stacking.of(module, ports, training=True)
        self.has_intercept = self._ends_in_intercept()

    def initial(self, random: np.random.Generator) -> Floats:
        """A module's own weights, or those that its function draws."""
        if self._factory is None:
            return self._given.copy()
        seed = int(random.integers(2**62))
        return _flatten(trainable(instantiate(self._factory, self._ports, seed)))

    def logits(self, parameters: Floats, features: Features) -> Floats:
        with self._loaded(parameters), torch.no_grad():
            chunks = _slices(0, len(features), self._chunk)
            flat = _flatten([self._forward(self._inputs(features, rows)) for rows in chunks])
        return flat if self.outputs == 1 else flat.reshape(-1, self.outputs).T.copy()

    def gradients(
        self, parameters: Floats, features: Features, coefficients: Floats, offsets: Ints
    ) -> Floats:
        sums = np.zeros((len(coefficients), len(offsets) - 1, self.size))
        coefficients = np.moveaxis(coefficients, -1, 1)  # a module gives rows × outputs
        sizes = np.diff(offsets)
        alone = sizes > 0
        with self._loaded(parameters) as leaves, np.errstate(invalid="ignore"):
            stacking = self._evaluating
            for blocks, length in stacking.stacks(sizes, len(features) + 1) if stacking else ():
                real = np.arange(length) < sizes[blocks, None]
                padded = offsets[blocks, None] + np.arange(length) * real
                factors = coefficients[:, padded]
                factors[:, ~real] = 0
                for q, found in enumerate(self._stacked_gradients(features, padded, factors)):
                    sums[q, blocks] = found
                alone[blocks] = False
            for block in np.flatnonzero(alone):
                for rows in _slices(offsets[block], offsets[block + 1], self._chunk):
                    logits = self._forward(self._inputs(features, rows))
                    for q, scales in enumerate(self._tensor(coefficients[:, rows])):
                        sums[q, block] += _flatten(backward(logits, leaves, scales, keep=True))
        return sums

    def place(self, values: Array) -> Tensor:
        return torch.from_numpy(np.asarray(values, np.float32)).to(self.device)

    def fetch(self, placed: Tensor) -> Floats:
        return placed.cpu().numpy()

    def add_gradients(
        self,
        parameters: Floats,
        features: Features,
        coefficients: Floats,
        offsets: Ints,
        sums: Tensor,
    ) -> None:
        scales = self._tensor(coefficients.T)
        with self._loaded(parameters) as leaves:
            for block, (first, stop) in enumerate(pairwise(offsets.tolist())):
                parts = sums[block, : self.size].split_with_sizes([each.numel() for each in leaves])
                for rows in _slices(first, stop, self._chunk):
                    logits = self._forward(self._inputs(features, rows))
                    for part, found in zip(
                        parts, backward(logits, leaves, scales[rows]), strict=True
                    ):
                        part.view(found.shape).add_(found)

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
        precision = np.float64 if self._type == torch.float64 else np.float32
        changes = np.empty((len(offsets) - 1, self.size), precision)
        size, sizes = descent.batch_size, np.diff(offsets)
        alone = sizes > 0
        changes[~alone] = 0
        with self._loaded(self._given, training=True) as leaves, np.errstate(all="ignore"):
            stacking = self._training
            for blocks, length in stacking.stacks(sizes, size) if stacking else ():
                where = offsets[blocks], sizes[blocks], seeds[blocks]
                epochs = (epoch_of(*where, e, length) for e in range(descent.epochs))
                own = starts[blocks] if starts.strides[0] else starts[:1]
                changes[blocks] = self._train_stack(
                    own, len(blocks), features, labels, weights * -descent.learning_rate, epochs
                )
                alone[blocks] = False
            values, at_start = [parameter.detach() for parameter in leaves], False
            for block in np.flatnonzero(alone).tolist():
                first, stop, seed = int(offsets[block]), int(offsets[block + 1]), int(seeds[block])
                if not at_start or starts.strides[0]:
                    _fill(values, starts[block])
                self._reset_buffers()
                reseed(seed, self.device)
                if at_start := descent.epochs == 1 and stop - first <= size:
                    # A single step is itself the change, so the parameters need not move.
                    rows = shuffled(first, stop, seed, 0)
                    [batch] = self._batches(features, labels, weights, rows, descent)
                    _store(self._step(leaves, *batch), changes[block])
                    continue
                before = [each.clone() for each in values]
                for epoch in range(descent.epochs):
                    order = shuffled(first, stop, seed, epoch)
                    for part in _slices(0, len(order), size * max(self._chunk // size, 1)):
                        rows = order[part]
                        for batch in self._batches(features, labels, weights, rows, descent):
                            torch._foreach_add_(values, self._step(leaves, *batch))
                _store(torch._foreach_sub(values, before), changes[block])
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
                        self._ports.call(self._module, self._inputs(features, rows))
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
            module = copy.deepcopy(self._module).cpu()
        return in_layout(module, torch.contiguous_format) if self._ports.channels_last else module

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
        """Tried on random rows and parameters, since a module may start from zeros. Of K logits
        only the differences count, so log-probabilities pass."""
        random = np.random.default_rng(0)
        rows = random.normal(size=(_TRIAL_ROWS, self.width)).astype(np.float32)
        features = Features(rows, np.empty((len(rows), 0), np.int32), self.width)
        parameters = self._given + random.normal(0, 0.02, self.size)
        with self._loaded(parameters), torch.no_grad():
            inputs, last = self._inputs(features, slice(None)), trainable(self._module)[-1]
            if last.numel() < self.outputs:
                return False
            before = _flatten([self._forward(inputs)]).reshape(len(rows), -1)
            rounding = max(8 * torch.finfo(last.dtype).eps, 1e-6)
            for reach in (1.0, -32.0, 32.0):  # far enough to meet a clamp or a ReLU
                shift = reach * np.linspace(1, 2, self.outputs)
                moved = parameters[-last.numel() :].copy()
                moved[-self.outputs :] += shift
                _fill([last], moved)
                error = _flatten([self._forward(inputs)]).reshape(before.shape) - before - shift
                if self.outputs > 1:
                    error -= error.mean(axis=1, keepdims=True)
                if not (abs(error) <= rounding * (abs(before) + abs(shift))).all():
                    return False
        # Frozen weights could still read the rows, and the constant model would then not be one.
        alone = self.logits(np.zeros(self.size), features)
        return bool((alone == alone[..., :1]).all())

    def _stacked_gradients(
        self, features: Features, rows: Ints, coefficients: Floats
    ) -> Iterator[Array]:
        """Blocks × size, for each blocks × length array of coefficients on these rows."""
        shared = [each.expand(len(rows), *each.shape) for each in trainable(self._module)]
        inputs = self._inputs(features, rows.ravel()).view(*rows.shape, -1)
        logits, leaves = stacked(self._module, self._ports)(shared, inputs)
        for scales in self._tensor(coefficients):
            yield _side_by_side(backward(logits, leaves, scales, keep=True))

    def _train_stack(
        self,
        starts: Floats,
        blocks: int,
        features: Features,
        labels: Floats,
        rates: Floats,
        epochs: Iterator[tuple[Ints, Floats]],
    ) -> Array:
        """The changes of blocks that step together, the largest first, from their starts or one."""
        assert self._training
        own = trainable(self._module)
        parts = torch.from_numpy(starts.copy()).split_with_sizes([each.numel() for each in own], 1)
        before = [
            part.to(self.device, each.dtype).reshape(-1, *each.shape).expand(blocks, *each.shape)
            for part, each in zip(parts, own, strict=True)
        ]
        values, run = self._training.copies(before), stacked(self._module, self._ports)
        for rows, shares in epochs:
            places = torch.from_numpy(rows).to(self.device)
            targets, scales = self._labels(labels[rows]), self._tensor(rates[rows] * shares)
            for step, going in enumerate(np.count_nonzero(shares[..., 0], axis=1).tolist()):
                batch = places[step, :going]
                inputs = gather(features, batch.flatten(), self.device, self._type)
                logits, leaves = run(values, inputs.view(*batch.shape, -1))
                factors = residuals(logits, targets[step, :going], scales[step, :going])
                steps = backward(logits, leaves, factors)
                torch._foreach_add_([leaf.detach() for leaf in leaves], steps)
        return _side_by_side([new - old for new, old in zip(values, before, strict=True)])

    def _batches(
        self, features: Features, labels: Floats, weights: Floats, rows: Ints, descent: Descent
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each batch's inputs and labels, and each row's share in the step."""
        size = descent.batch_size
        sizes = [min(size, len(rows) - first) for first in range(0, len(rows), size)]
        rates = weights[rows] / np.repeat(sizes, sizes) * -descent.learning_rate
        tensors = self._inputs(features, rows), self._labels(labels[rows]), self._tensor(rates)
        return zip(*(each.split_with_sizes(sizes) for each in tensors), strict=True)

    def _step(
        self, leaves: list[Tensor], inputs: Tensor, labels: Tensor, rates: Tensor
    ) -> tuple[Tensor, ...]:
        # Passing back the loss's derivative in z, with the step size folded in,
        # spares a loss, its graph and an optimiser, which cost more than a small network.
        alone = inputs.shape[0] == 1
        for norm in self._batch_norms() if alone else ():
            norm.eval()  # one row has no variance
        logits = self._forward(inputs)
        if alone:
            self._module.train()
        return backward(logits, leaves, residuals(logits, labels, rates))

    @contextmanager
    def _loaded(self, parameters: Floats, *, training: bool = False) -> Iterator[list[Tensor]]:
        """Put the module in a state that owes nothing to earlier calls, and give its parameters."""
        leaves = trainable(self._module.train(training))
        _fill([parameter.detach() for parameter in leaves], parameters)
        self._reset_buffers()
        with seeded(0, self.device), self._repeatable(), torch.enable_grad():
            yield leaves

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
        return self._ports.logits(self._module, inputs)

    def _inputs(self, features: Features, rows: Ints | slice) -> Tensor:
        places = np.arange(*rows.indices(len(features))) if isinstance(rows, slice) else rows
        return gather(features, torch.from_numpy(places.astype(np.int64)), self.device, self._type)

    def _labels(self, values: Array) -> Tensor:
        """Half precision cannot hold every index of a class."""
        if self.outputs == 1:
            return self._tensor(values)
        return torch.from_numpy(values.astype(np.int64)).to(self.device)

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


def _flatten(tensors: Sequence[Tensor]) -> Floats:
    if not tensors:
        return np.empty(0)
    flat = torch.cat([tensor.detach().to_dense().reshape(-1) for tensor in tensors])
    return flat.cpu().double().numpy()


def _side_by_side(tensors: Sequence[Tensor]) -> Array:
    """Blocks × size, on the host."""
    flat = torch.cat([each.reshape(len(each), -1) for each in tensors], 1).cpu()
    return flat.double().numpy()


def _fill(tensors: Sequence[Tensor], values: Floats) -> None:
    for tensor, part in _paired(tensors, values.copy()):
        tensor.copy_(part)


def _store(tensors: Sequence[Tensor], values: Floats) -> None:
    for tensor, part in _paired(tensors, values):
        part.copy_(tensor.to_dense())


def _paired(tensors: Sequence[Tensor], values: Floats) -> Iterator[tuple[Tensor, Tensor]]:
    """Each tensor, with a view of its part of the flat values."""
    parts = torch.from_numpy(values).split_with_sizes([each.numel() for each in tensors])
    return ((each, part.view(each.shape)) for each, part in zip(tensors, parts, strict=True))


def _slices(first: int, stop: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, stop)) for start in range(first, stop, size))
