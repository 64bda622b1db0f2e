"""What every model promises, checked against PyTorch's autograd and optimiser."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from clinics import plain_schema
from msgspec.structs import replace
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from torch import nn

from fairhold.errors import InputError
from fairhold.models import build_model
from fairhold.models.base import Descent
from fairhold.models.grid import grids
from fairhold.models.shuffle import shuffled
from fairhold.objectives import softmax
from fairhold.objectives.binary import to_residuals
from fairhold.schema.features import Features

OFFSETS = np.array([0, 0, 1, 8, 8, 73, 200])
SEEDS = np.array([5, 6, 7, 8, 2**62 - 1, 10])
ROWS = 200
LINEAR = ("additive", "logistic")


def make_features(quantities, categories, rows=ROWS):
    random = np.random.default_rng(0)
    codes = quantities + 4 * np.arange(categories) + random.integers(4, size=(rows, categories))
    dense = random.normal(size=(rows, quantities))
    return Features(dense.astype(np.float32), codes.astype(np.int32), quantities + 4 * categories)


def tanh_network(width, classes):
    return nn.Sequential(nn.Linear(width, 5), nn.Tanh(), nn.Linear(5, classes))


def reference_logits(name, theta, x, classes):
    """One for each row, or else classes × rows."""
    width, outputs = x.shape[1], 1 if classes == 2 else classes
    if name in LINEAR:
        table = theta.view(width + 1, outputs)
        return (x @ table[:-1] + table[-1]).T.squeeze(0)
    if name == "mlp":
        w, b, v, c = theta.split([width * 64, 64, 64 * outputs, outputs])
        return ((x @ w.view(width, 64) + b).relu() @ v.view(outputs, 64).T + c).T.squeeze(0)
    w, b, v, c = theta.split([5 * width, 5, 5 * classes, classes])
    scores = (x @ w.view(5, width).T + b).tanh() @ v.view(classes, 5).T + c
    return scores[:, 1] - scores[:, 0] if classes == 2 else scores.T


def reference_loss(logits, labels, weights):
    if logits.ndim == 1:
        return nn.functional.binary_cross_entropy_with_logits(logits, labels, weights)
    return (nn.functional.cross_entropy(logits.T, labels.long(), reduction="none") * weights).mean()


class Case:
    def __init__(self, name, quantities, categories, classes=2):
        self.name, self.features = name, make_features(quantities, categories)
        self.classes, self.shape = classes, (ROWS,) if classes == 2 else (classes, ROWS)
        schema = plain_schema(self.features.width, quantities)
        schema = replace(schema, classes=tuple(map(str, range(classes))))
        self.model = build_model(name, schema, module=tanh_network if name == "torch" else None)
        self.random = np.random.default_rng(1)
        self.theta = self.random.normal(0, 0.3, self.model.size)
        self.x = torch.tensor(self.features.matrix()).double()
        for column, grid in enumerate(grids(schema.quantities) if name == "additive" else ()):
            bins = torch.bucketize(self.x[:, column].contiguous(), torch.tensor(grid.cuts).double())
            self.x = torch.hstack([self.x, nn.functional.one_hot(bins, len(grid))])
        self.labels = self.random.integers(classes, size=ROWS).astype(np.float32)
        self.weights = self.random.uniform(0, 2, ROWS)
        self.starts = self.theta + self.random.normal(0, 0.1, (len(SEEDS), self.model.size))

    def reference(self, theta, rows=slice(None)):
        return reference_logits(self.name, theta, self.x[rows], self.classes)

    def jacobian(self):
        return torch.func.jacrev(self.reference)(torch.tensor(self.theta)).numpy()

    def train(self, descent, starts=None):
        starts = self.starts if starts is None else starts
        return self.model.train(
            starts, self.features, self.labels, self.weights, OFFSETS, descent, SEEDS
        )


@pytest.fixture(
    params=[(3, 2), (19, 0), (0, 3), (3, 2, 3), (0, 3, 5)],
    ids=["mixed", "quantities", "categories", "three classes", "five classes"],
)
def columns(request):
    return request.param


@pytest.fixture(params=[*LINEAR, "mlp", "torch"])
def case(request, columns):
    return Case(request.param, *columns)


def test_logits_follow_the_stated_layout(case):
    expected = case.reference(torch.tensor(case.theta))
    np.testing.assert_allclose(case.model.logits(case.theta, case.features), expected, atol=1e-5)
    empty = case.model.logits(case.theta, case.features.take(np.arange(0)))
    assert empty.shape == (*case.shape[:-1], 0)


@pytest.mark.parametrize("q", [1, 2, 3])
def test_gradients_equal_autograd(case, q):
    coefficients = case.random.normal(size=(q, *case.shape))
    _, pull = torch.func.vjp(case.reference, torch.tensor(case.theta))
    blocks = [np.isin(np.arange(ROWS), range(a, b)) for a, b in pairwise(OFFSETS)]
    expected = [[pull(torch.tensor(each * rows))[0] for rows in blocks] for each in coefficients]
    found = case.model.gradients(case.theta, case.features, coefficients, OFFSETS)
    np.testing.assert_allclose(found, expected, atol=1e-4 if case.name == "torch" else 1e-11)


@pytest.mark.parametrize("descent", [Descent(0.1, 2, 16), Descent(0.3, batch_size=10**12)])
def test_training_equals_torch_sgd(case, descent):
    found = case.train(descent)
    labels, weights = torch.tensor(case.labels).double(), torch.tensor(case.weights)
    for block, (first, stop) in enumerate(pairwise(OFFSETS)):
        theta = torch.tensor(case.starts[block], requires_grad=True)
        sgd = torch.optim.SGD([theta], descent.learning_rate)
        for epoch in range(descent.epochs if stop > first else 0):
            order = shuffled(first, stop, SEEDS[block], epoch).astype(int)
            for rows in torch.tensor(order).split(descent.batch_size):
                sgd.zero_grad()
                reference_loss(case.reference(theta, rows), labels[rows], weights[rows]).backward()
                sgd.step()
        expected = theta.detach().numpy() - case.starts[block]
        np.testing.assert_allclose(found[block], expected, atol=1e-5)


def test_a_block_alone_gives_the_same_bits(case):
    model, descent = case.model, Descent(0.1, 2, 16)
    coefficients = case.random.normal(size=(2, *case.shape))
    changes = case.train(descent, np.broadcast_to(case.theta, case.starts.shape))
    gradients = model.gradients(case.theta, case.features, coefficients, OFFSETS)
    for block, (first, stop) in enumerate(pairwise(OFFSETS)):
        rows, offsets = np.arange(first, stop), np.array([0, stop - first])
        own = case.features.take(rows)
        targets = case.labels[rows], case.weights[rows]
        change = model.train(case.theta[None], own, *targets, offsets, descent, SEEDS[[block]])
        gradient = model.gradients(case.theta, own, coefficients[..., rows], offsets)
        np.testing.assert_array_equal(change[0], changes[block])
        np.testing.assert_array_equal(gradient[:, 0], gradients[:, block])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_divergence_is_numbers_and_never_an_exception(case, value):
    model, broken = case.model, np.full(case.model.size, value)
    assert not np.abs(case.train(Descent(1e300, 3, 8))[-1]).max() < 1e18
    assert not np.abs(model.logits(broken, case.features)).max() < 1e18
    model.gradients(broken, case.features, np.full((2, *case.shape), value), OFFSETS)
    case.train(Descent(0.1), np.tile(broken, (len(SEEDS), 1)))


def test_the_generator_alone_decides_the_start(case):
    first, again, other = (case.model.initial(np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert first.shape == (case.model.size,) and first.dtype == np.float64
    np.testing.assert_array_equal(first, again)
    assert not first.any() if case.name in LINEAR else (first != other).any()


@pytest.mark.parametrize("name", LINEAR)
def test_the_typical_squared_length_is_that_of_the_features(name):
    case = Case(name, 3, 1)
    lengths = (case.jacobian() ** 2).sum(axis=1)
    assert case.model.typical_squared_length == pytest.approx(lengths.mean(), rel=0.1)


@pytest.mark.parametrize("name", [*LINEAR, "mlp"])
@pytest.mark.parametrize("classes", [3, 70])
def test_residuals_give_the_slope_of_the_loss_and_the_intercepts_come_last(name, classes):
    case = Case(name, 3, 2, classes)
    model, direction = case.model, case.random.normal(size=case.model.size) * 1e-7
    logits = model.logits(case.theta, case.features)
    residuals = softmax.residuals(logits, case.labels)
    gradient = model.gradients(case.theta, case.features, residuals[None], np.array([0, ROWS]))
    above, below = (
        softmax.losses(model.logits(case.theta + step, case.features), case.labels).sum()
        for step in (direction, -direction)
    )
    assert gradient[0, 0] @ direction == pytest.approx((above - below) / 2, rel=1e-5)
    case.theta[-classes:] += np.arange(classes)
    shifts = model.logits(case.theta, case.features) - logits
    np.testing.assert_allclose(shifts.T, np.tile(np.arange(classes), (ROWS, 1)), atol=1e-9)


@pytest.mark.parametrize("classes", [2, 4])
def test_logistic_descent_reaches_scikit_learns_optimum(classes):
    case = Case("logistic", 3, 2, classes)
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(case.x, case.labels, case.weights)
    data = case.features, case.labels, case.weights, np.array([0, ROWS])
    start = np.zeros((1, case.model.size))
    found = case.model.train(start, *data, Descent(1, 5000, ROWS), SEEDS[:1])
    # One-hot columns leave the weights open, but not the logits.
    logits = case.model.logits(found[0], case.features)
    np.testing.assert_allclose(logits.T, peer.decision_function(case.x), atol=1e-4)


def test_every_order_of_rows_is_equally_likely():
    for orders in (
        [tuple(shuffled(4, 7, seed, 0)) for seed in range(6000)],
        [tuple(shuffled(4, 7, 0, epoch)) for epoch in range(6000)],
    ):
        distinct, counts = np.unique(orders, axis=0, return_counts=True)
        assert (np.sort(distinct) == [4, 5, 6]).all()
        assert len(counts) == 6 and np.abs(counts - 1000).max() < 120


@pytest.mark.parametrize("name", [*LINEAR, "mlp"])
def test_kernels_are_not_given_arrays_of_the_wrong_shape(name):
    case = Case(name, 3, 2)
    with pytest.raises(ValueError, match="shape"):
        case.model.logits(case.theta[:-1], case.features)
    with pytest.raises(ValueError, match="takes 11 features"):
        case.model.logits(case.theta, make_features(3, 3))
    with pytest.raises(ValueError, match="end at row 201"):
        case.model.gradients(case.theta, case.features, np.ones((1, ROWS)), np.array([0, 201]))


def test_names_and_devices_are_checked():
    with pytest.raises(InputError, match="Did you mean 'logistic'"):
        build_model("logistc", plain_schema(3))
    with pytest.raises(InputError, match="runs on the CPU"):
        build_model("mlp", plain_schema(3), device="cuda")


def test_the_kernels_sigmoid_equals_scipys():
    logits = np.r_[np.linspace(-60, 60, 5001), -np.inf, np.inf]
    scores = logits.copy()
    to_residuals(scores, np.zeros(len(scores)), np.arange(len(scores)))
    np.testing.assert_allclose(scores, expit(logits), atol=1e-12, rtol=0)
