import copy

import numpy as np
import pytest
import torch
from clinics import plain_schema
from torch import nn

from fairhold.errors import InputError
from fairhold.models import build_model
from fairhold.models.base import Descent
from fairhold.schema.features import Features

WIDTH, ROWS = 6, 130
OFFSETS = np.array([0, 65, 65, 66, ROWS])  # 65 rows leave a last batch of one
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(1, 2, (ROWS, WIDTH)).astype(np.float32)
FEATURES = Features(X, np.empty((ROWS, 0), np.int32), WIDTH)
LABELS = (X[:, 0] > 1).astype(np.float32)


class Network(nn.Module):
    """A frozen layer, BatchNorm, dropout, a counter, a constant and a parameter that is unused."""

    def __init__(self, width):
        super().__init__()
        self.frozen = nn.Linear(width, 4).requires_grad_(False)
        self.norm = nn.BatchNorm1d(4)
        self.dropout = nn.Dropout(0.3)
        self.head = nn.Linear(4, 1)
        self.unused = nn.Parameter(torch.ones(2))
        self.register_buffer("steps", torch.tensor(2**60 + 1))
        self.register_buffer("floor", torch.full((4,), -torch.inf))

    def forward(self, x):
        if self.training:
            self.steps += 1
        return self.head(self.dropout(self.norm(self.frozen(x)).maximum(self.floor))).squeeze()


def build(module, **options):
    return build_model("torch", plain_schema(WIDTH), module=module, **options)


def fit(model):
    start = model.initial(np.random.default_rng(0))
    data = FEATURES, LABELS, np.ones(ROWS), OFFSETS
    changes = model.train(np.tile(start, (4, 1)), *data, Descent(0.1, 2), np.arange(4))
    parameters = start + changes.mean(axis=0)
    return model.with_buffers(model.measure_buffers(parameters, FEATURES, OFFSETS)[0]), parameters


def test_names_shapes_and_types_survive_and_the_users_module_is_untouched():
    module = Network(WIDTH)
    before, stream = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    model, parameters = fit(build(module))
    after = model.module(parameters).state_dict()

    assert (model.size, len(model.buffers)) == (8 + 5 + 2, 8)
    assert [(k, v.shape, v.dtype) for k, v in after.items()] == [
        (k, v.shape, v.dtype) for k, v in before.items()
    ]
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {
        *("norm.weight", "norm.bias", "norm.running_mean", "norm.running_var"),
        *("head.weight", "head.bias"),
    }
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.training and torch.equal(torch.get_rng_state(), stream)


def test_the_returned_module_gives_the_models_logits():
    model, parameters = fit(build(Network))
    found = model.module(parameters)(torch.tensor(X)).detach()
    np.testing.assert_allclose(found, model.logits(parameters, FEATURES), atol=1e-6)


def test_buffers_are_each_blocks_own_statistics():
    module = Network(WIDTH)
    model = build(module)
    measured = model.measure_buffers(model.initial(RANDOM), FEATURES, OFFSETS)
    inputs = module.frozen(torch.tensor(X[66:]))
    np.testing.assert_allclose(measured[3], torch.cat([inputs.mean(0), inputs.var(0)]), rtol=1e-4)
    np.testing.assert_array_equal(measured[1:3], [model.buffers] * 2)


def test_variances_stay_non_negative():
    model = build(Network)
    poisoned = model.with_buffers(np.full(8, -5.0))
    assert poisoned.buffers.tolist() == [-5] * 4 + [0] * 4
    assert model.buffers.tolist() == [0] * 4 + [1] * 4
    assert np.isfinite(poisoned.logits(model.initial(RANDOM), FEATURES)).all()


def test_two_sites_build_and_train_the_same_model_despite_dropout():
    (first, parameters), (second, again) = fit(build(Network)), fit(build(Network))
    np.testing.assert_array_equal(parameters, again)
    np.testing.assert_array_equal(first.logits(again, FEATURES), second.logits(again, FEATURES))


def test_a_rows_logit_does_not_depend_on_its_batch():
    model, parameters = fit(build(Network))
    alone = model.logits(parameters, FEATURES.take(np.array([3])))
    np.testing.assert_allclose(alone, model.logits(parameters, FEATURES)[3], atol=1e-6)


def test_constants_restore_a_model_into_a_fresh_module():
    model, parameters = fit(build(Network(WIDTH)))
    fresh = build(Network(WIDTH)).with_buffers(model.buffers)
    restored = fresh.with_constants(model.constants())
    expected = model.logits(parameters, FEATURES)
    np.testing.assert_array_equal(restored.logits(parameters, FEATURES), expected)
    assert not np.allclose(fresh.logits(parameters, FEATURES), expected)
    with pytest.raises(InputError, match="not the torch module that was saved"):
        build(Network(WIDTH).double()).with_constants(model.constants())


def test_memory_is_bounded_by_mini_batches():
    sizes = []
    module = nn.Sequential(nn.Linear(WIDTH, 3), nn.BatchNorm1d(3), nn.Linear(3, 1))
    module.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    model, many = build(module), FEATURES.take(np.arange(5000) % ROWS)
    parameters, offsets, ones = model.initial(RANDOM), np.array([0, 5000]), np.ones((1, 5000))
    logits = model.logits(parameters, many)
    gradient = model.gradients(parameters, many, ones, offsets)
    model.measure_buffers(parameters, many, offsets)
    assert max(sizes) <= 1024
    assert gradient[0, 0, -1] == 5000
    np.testing.assert_allclose(logits[-ROWS:], logits[-2 * ROWS : -ROWS], atol=1e-6)


def test_a_function_in_a_file_with_lazy_layers_in_double_precision(tmp_path):
    file = tmp_path / "net.py"
    file.write_text("import torch\ndef net(width): return torch.nn.LazyLinear(1).double()")
    model, parameters = fit(build_model(f"{file}:net", plain_schema(WIDTH)))
    expected = X.astype(float) @ parameters[:-1] + parameters[-1]
    np.testing.assert_allclose(model.logits(parameters, FEATURES), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(WIDTH + 1, 1), "does not work on rows of 6 features"),
        (nn.Linear(WIDTH, 3), r"shape \(3, 3\)"),
        (nn.LSTM(WIDTH, 1), "no tensor"),
        (nn.Linear(WIDTH, 1).requires_grad_(False), "no trainable parameter"),
        (nn.Sequential(nn.Linear(WIDTH, 1), nn.Sigmoid(), nn.Flatten(0)), "last sigmoid"),
        (nn.Sequential(nn.Linear(WIDTH, 2), nn.Softmax(1)), "last sigmoid or softmax"),
        (lambda width: "a network", "not a torch.nn.Module"),
    ],
)
def test_a_module_that_will_not_do_is_refused_with_the_cause(module, message):
    with pytest.raises(InputError, match=message):
        build(module)


class Scaled(nn.Linear):
    def forward(self, x):
        return 1.01 * super().forward(x)


def with_frozen_weights(layer):
    layer.weight.requires_grad_(False)
    return layer


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        (nn.Linear(WIDTH, 1), True),
        (nn.Linear(WIDTH, 2).double(), True),
        (nn.Linear(WIDTH, 1).bfloat16(), True),
        (nn.Sequential(nn.Linear(WIDTH, 1), nn.BatchNorm1d(1)), True),
        (Network(WIDTH), True),
        (nn.Linear(WIDTH, 1, bias=False), False),
        (Scaled(WIDTH, 1), False),
        (nn.Sequential(nn.Linear(WIDTH, 1), nn.Hardtanh(-10, 10)), False),
        (nn.Sequential(nn.Linear(WIDTH, 3), nn.Linear(3, 1).requires_grad_(False)), False),
        (nn.Sequential(nn.Linear(WIDTH, 3).requires_grad_(False), nn.Linear(3, 1)), True),
        (with_frozen_weights(nn.Linear(WIDTH, 1)), False),
    ],
)
def test_it_knows_whether_its_last_parameter_is_an_intercept(module, expected):
    assert build(module).has_intercept is expected


@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_a_missing_device_is_refused(device):
    with pytest.raises(InputError, match=f"The device '{device}' cannot be used"):
        build(Network, device=device)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("recurrent", [False, True])
def test_cuda_agrees_with_the_cpu(recurrent):
    class Sequence(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.convolve = nn.Sequential(nn.Conv1d(1, 32, 3), nn.BatchNorm1d(32), nn.Tanh())
            self.recur = nn.GRU(width - 2, width - 2, batch_first=True) if recurrent else None
            self.head = nn.Linear(32 * (width - 2), 2)

        def forward(self, x):
            hidden = self.convolve(x[:, None])
            return self.head((self.recur(hidden)[0] if self.recur else hidden).flatten(1))

    results = []
    for device in ("cpu", "cuda"):
        model, parameters = fit(build(Sequence, device=device))
        model = model.with_constants(model.constants())
        gradients = model.gradients(parameters, FEATURES, LABELS[None], OFFSETS) / ROWS
        logits = model.logits(parameters, FEATURES)
        results.append(np.r_[parameters, model.buffers, gradients.ravel(), logits])
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-4)
