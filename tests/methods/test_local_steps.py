"""Distributed SGD: mini-batches in place of epochs, a constant rate and weight decay."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from fairhold import InputError, Settings, simulate, sites_from_images
from fairhold.attacks.published.alie import ALIE
from fairhold.methods.pipeline.descent import _drawn

RANDOM = np.random.default_rng(0)
IMAGES, LABELS = RANDOM.normal(size=(100, 6, 6, 2)).astype(np.float32), np.arange(100) % 3
ARRAYS = {"images": IMAGES, "labels": LABELS, "clients": np.arange(100) // 20}
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.maps, self.last = nn.Conv2d(2, 4, 3), nn.Linear(16, 3)

    def forward(self, images):
        pooled = nn.functional.max_pool2d(self.maps(images).relu(), 2)
        return self.last(pooled.view(-1, 16)).log_softmax(1)


def train(module=None, **settings):
    settings = Settings(**{"method": "median", "local_steps": 1, "holdout": 0} | settings)
    return simulate(settings, sites=sites_from_images(ARRAYS, settings), module=module)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])
def test_it_is_torch_s_sgd_on_the_median_of_the_clients_momenta(device):
    module = Network()
    options = {"learning_rate": 0.3, "weight_decay": 0.05, "momentum": 0.8, "constant_rate": True}
    run = train(copy.deepcopy(module), rounds=6, batch_size=20, device=device, **options)

    parameters = [*module.parameters()]
    optimiser = torch.optim.SGD(parameters, 0.3, weight_decay=0.05)
    inputs, labels = torch.tensor(IMAGES).permute(0, 3, 1, 2).contiguous(), torch.tensor(LABELS)
    momenta = [torch.zeros(5, *each.shape) for each in parameters]
    for _ in range(6):
        for client, (x, y) in enumerate(zip(inputs.split(20), labels.split(20), strict=True)):
            gradients = torch.autograd.grad(nn.functional.nll_loss(module(x), y), parameters)
            for held, gradient in zip(momenta, gradients, strict=True):
                held[client].lerp_(gradient, 0.2)
        for parameter, held in zip(parameters, momenta, strict=True):
            parameter.grad = held.median(0).values
        optimiser.step()
    expected = nn.utils.parameters_to_vector(parameters).detach()
    np.testing.assert_allclose(run.model.parameters, expected, atol=1e-5)
    np.testing.assert_allclose(
        run.model.torch_module()(inputs).detach(), module(inputs).detach(), atol=1e-4
    )


def test_a_round_reads_only_its_batches():
    def rows_read(rounds):
        module, rows = Network(), []
        module.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
        train(module, rounds=rounds, batch_size=5)
        return sum(rows)

    assert rows_read(30) - rows_read(10) == 20 * 5 * 5


def test_batches_are_a_client_s_own_rows_and_repeat_none_until_all_are_used():
    firsts, sizes = np.array([0, 50, 50, 57]), np.array([50, 0, 7, 3])
    rows, offsets = _drawn(firsts, sizes, 3, 4, np.arange(4))
    assert np.diff(offsets).tolist() == [12, 0, 12, 11]
    for own, first, size in zip(np.split(rows, offsets[1:-1]), firsts, sizes, strict=True):
        assert len(set(own)) == min(size, 12)
        assert set(own) <= set(range(first, first + size))


def test_sparing_the_attackers_training_changes_nothing(monkeypatch):
    settings = {"attack": "alie", "rounds": 4, "momentum": 0.5, "batch_size": 8}
    spared = train(**settings).model.parameters
    monkeypatch.setattr(ALIE, "reads_own", True)
    assert spared.any()
    np.testing.assert_array_equal(train(**settings).model.parameters, spared)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"local_epochs": 2}, "either --local-steps or --local-epochs"),
        ({"batch_size": 4}, "from 5 to"),
        ({"local_steps": 10**9}, "from 5 to"),
    ],
)
def test_steps_that_cannot_be_taken_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        train(**settings)
