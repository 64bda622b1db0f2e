"""Blocks that run in a stack get what they get one by one, and other modules still train."""

import copy
import gc

import numpy as np
import pytest
import torch
from torch import nn

from fairhold.models import torch_rows, torch_stack
from fairhold.models.base import Descent
from fairhold.models.torch_module import TorchModel
from fairhold.models.torch_source import Ports
from fairhold.schema.features import Features

WIDTH = 8
SIZES = np.array([70, 0, 1, 33, 400, 64, 20, 65, 5, 128, 40, 100, 90])
OFFSETS = np.r_[0, SIZES.cumsum()]
ROWS = SIZES.sum()
RANDOM = np.random.default_rng(0)
DENSE = RANDOM.normal(size=(ROWS, 5)).astype(np.float32)
FEATURES = Features(DENSE, RANDOM.integers(5, 8, (ROWS, 1), np.int32), WIDTH)
LABELS, WEIGHTS = (DENSE[:, 0] > 0).astype(np.float32), RANDOM.uniform(0, 2, ROWS)
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")),
]


class Through(nn.Module):
    """Two layers, with a function of the module and the hidden values between them."""

    def __init__(self, function):
        super().__init__()
        self.first, self.last, self.function = nn.Linear(WIDTH, 4), nn.Linear(4, 1), function
        self.aliases = [self.first.bias]
        self.unused = nn.Parameter(torch.ones(()))

    def forward(self, x):
        return self.last(self.function(self, self.first(x))).squeeze()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.recur, self.head = nn.GRU(2, 3, batch_first=True), nn.Linear(3, 1)

    def forward(self, x):
        return self.head(self.recur(x.view(-1, 4, 2))[0][:, -1])


def remember(module, hidden):
    module.hidden = hidden.detach()
    return hidden


def around(*middle):
    return nn.Sequential(nn.Linear(WIDTH, 4), *middle, nn.Linear(4, 1))


def tied():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight
    return around(first, nn.Tanh(), second)


def convolutional():
    image = nn.Unflatten(1, (1, 2, 4))
    return nn.Sequential(image, nn.Conv2d(1, 3, 2), nn.Tanh(), nn.Flatten(), nn.Linear(9, 2))


STACKED = {
    "perceptron": lambda: around(nn.GELU()),
    "double": lambda: around(nn.LayerNorm(4)).double(),
    "in place": lambda: nn.Sequential(nn.ReLU(inplace=True), nn.Linear(WIDTH, 1)),
    "frozen": lambda: around(nn.Linear(4, 4).requires_grad_(False)),
    "unused": lambda: Through(lambda _, hidden: hidden.tanh()),
    "tied": tied,
    "convolutional": convolutional,
}
ALONE = {
    "dropout": lambda: around(nn.Dropout(0.2)),
    "batch norm": lambda: around(nn.BatchNorm1d(4)),
    "mixes rows": lambda: Through(lambda _, hidden: hidden + 0.1 * hidden.mean(0)),
    "branches": lambda: Through(lambda _, hidden: hidden / 2 if hidden.max() > 1 else hidden),
    "alias": lambda: Through(lambda module, hidden: hidden + module.aliases[0]),
    "keeps a tensor": lambda: Through(remember),
    "layer used twice": lambda: around(*[nn.Linear(4, 4)] * 2),
    "recurrent": Recurrent,
}


def build(name, device="cpu"):
    return TorchModel(lambda width: (STACKED | ALONE)[name](), WIDTH, device)


def results(model, descent):
    random = np.random.default_rng(1)
    start = model.initial(random)
    starts, seeds = start + random.normal(0, 0.1, (len(SIZES), model.size)), np.arange(len(SIZES))
    changes = model.train(starts, FEATURES, LABELS, WEIGHTS, OFFSETS, descent, seeds)
    gradients = model.gradients(start, FEATURES, random.normal(size=(2, ROWS)), OFFSETS)
    return changes, gradients


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [*STACKED, *ALONE])
@pytest.mark.parametrize("descent", [Descent(0.05, 2), Descent(0.05, batch_size=40)])
def test_every_module_gets_what_it_gets_one_block_at_a_time(name, descent, device, monkeypatch):
    model = build(name, device)
    found = results(model, descent)
    monkeypatch.setattr(torch_stack, "FEWEST_BLOCKS", np.inf)
    for ours, plain in zip(found, results(build(name, device), descent), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-4, rtol=1e-4)
    assert (found[0].any(axis=1) == (SIZES > 0)).all()
    copy.deepcopy(model.module(model.initial(RANDOM)))


@pytest.mark.parametrize("name", STACKED)
def test_a_hundred_clients_cost_as_many_calls_as_one(name):
    module, calls = STACKED[name](), []
    module.register_forward_pre_hook(lambda *_: calls.append(1))
    model, many = TorchModel(module, WIDTH), FEATURES.take(np.arange(10_000) % ROWS)
    calls.clear()
    data = many, np.ones(10_000), np.ones(10_000), np.arange(101) * 100
    model.train(np.zeros((100, model.size)), *data, Descent(0.1), np.arange(100))
    assert len(calls) == 2


def test_blocks_that_would_slow_a_stack_run_alone():
    stacking = torch_stack.Stacking.of(STACKED["perceptron"](), Ports(WIDTH), training=True)
    [(blocks, length)] = stacking.stacks(SIZES, 64)
    assert (sorted(SIZES[blocks]), length) == (sorted(SIZES)[1:-1], 64)
    assert not list(stacking.stacks(np.full(7, 100), 64))
    assert not list(stacking.stacks(np.full(50, 2000), 2000))


def test_several_stacks_and_lone_blocks_share_one_call(monkeypatch):
    expected = results(build("perceptron"), Descent(0.05, batch_size=32))
    monkeypatch.setattr(torch_stack, "CPU_VALUES", 2000)
    monkeypatch.setattr(torch_stack, "FEWEST_BLOCKS", 2)
    found = results(build("perceptron"), Descent(0.05, batch_size=32))
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("limits", [(), ("MOST_EXPANDED",), ("MOST_EXPANDED", "MOST_BYTES")])
def test_rows_are_held_once_and_freed_with_their_features(limits, device, monkeypatch):
    for limit in limits:
        monkeypatch.setattr(torch_rows, limit, 0)
    gc.collect()
    features, before = FEATURES.take(np.arange(50)), len(torch_rows._held)
    for rows in ([3, 3, 49], [0]):
        found = torch_rows.gather(features, torch.tensor(rows), torch.device(device), torch.float64)
        np.testing.assert_array_equal(found.cpu(), features.matrix(np.array(rows)))
        assert (found.device.type, len(torch_rows._held)) == (device, before + 1)
    del features
    assert len(torch_rows._held) == before
