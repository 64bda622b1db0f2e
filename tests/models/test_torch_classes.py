"""Torch modules with K logits, against torch's own loss and optimiser."""

import numpy as np
import pytest

from fairhold.errors import InputError
from fairhold.models.base import Descent
from fairhold.schema.features import Features

torch = pytest.importorskip("torch")
nn = torch.nn

from fairhold.models.torch_module import TorchModel  # noqa: E402

WIDTH, CLASSES, ROWS = 6, 4, 120
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, WIDTH)).astype(np.float32)
LABELS = RANDOM.integers(CLASSES, size=ROWS).astype(np.float32)
FEATURES = Features(X, np.empty((ROWS, 0), np.int32), WIDTH)
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]


def logits(width, classes):
    return nn.Sequential(nn.Linear(width, 8), nn.Tanh(), nn.Linear(8, classes))


def log_probabilities(width, classes):
    return logits(width, classes).append(nn.LogSoftmax(dim=1))


def flat(tensors):
    return torch.cat([each.detach().reshape(-1) for each in tensors]).numpy()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("blocks", [2, 12])
@pytest.mark.parametrize("factory", [logits, log_probabilities])
def test_logits_gradients_and_training_match_torch(factory, blocks, device):
    model = TorchModel(factory, WIDTH, device, CLASSES)
    start = model.initial(np.random.default_rng(1))
    offsets = np.r_[0, np.arange(1, blocks) * 9 + 2, ROWS]
    weights = np.linspace(0.5, 2, ROWS)
    coefficients = np.random.default_rng(2).normal(size=(2, CLASSES, ROWS))
    expected = model.module(start)(torch.tensor(X)).detach().numpy()
    assert model.logits(start, FEATURES) == pytest.approx(expected.T, abs=1e-5)
    assert model.has_intercept

    gradients = model.gradients(start, FEATURES, coefficients, offsets)
    starts, descent = np.broadcast_to(start, (blocks, model.size)), Descent(0.3, 2, ROWS)
    changes = model.train(starts, FEATURES, LABELS, weights, offsets, descent, np.arange(blocks))
    for block in range(blocks):
        rows, module = slice(*offsets[block : block + 2]), model.module(start)
        inputs, labels = torch.tensor(X[rows]), torch.tensor(LABELS[rows]).long()
        total = (module(inputs) * torch.tensor(coefficients[1, :, rows].T)).sum()
        found = flat(torch.autograd.grad(total, [*module.parameters()]))
        assert gradients[1, block] == pytest.approx(found, abs=1e-4)
        optimiser = torch.optim.SGD(module.parameters(), 0.3)
        for _ in range(2):
            optimiser.zero_grad()
            losses = nn.functional.cross_entropy(module(inputs), labels, reduction="none")
            (losses * torch.tensor(weights[rows])).mean().backward()
            optimiser.step()
        assert changes[block] == pytest.approx(flat(module.parameters()) - start, abs=1e-5)


def test_a_function_is_told_the_classes_if_it_asks():
    assert TorchModel(lambda width, classes: nn.Linear(width, classes), 3).size == 8
    assert TorchModel(lambda width, classes=1: nn.Linear(width, classes), 3).size == 4
    assert TorchModel(lambda width, classes=1: nn.Linear(width, classes), 3, outputs=5).size == 20
    assert TorchModel(lambda width, hidden=5: nn.Linear(width, hidden), 3, outputs=5).size == 20


def test_a_module_that_ends_in_a_relu_has_no_intercepts():
    module = logits(WIDTH, CLASSES).append(nn.ReLU())
    assert not TorchModel(module, WIDTH, outputs=CLASSES).has_intercept


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (logits(WIDTH, 2), "4 logits, one for each class"),
        (logits(WIDTH, CLASSES).append(nn.Softmax(dim=1)), "remove its last"),
    ],
)
def test_other_outputs_are_refused(module, message):
    with pytest.raises(InputError, match=message):
        TorchModel(module, WIDTH, outputs=CLASSES)
