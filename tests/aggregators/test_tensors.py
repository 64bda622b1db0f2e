"""Every rule gives on tensors and state dicts what it gives on arrays, in the kind that it got."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from fairhold import aggregators
from fairhold.aggregators import RULES, Chain
from fairhold.aggregators.core import device_passes, values
from fairhold.errors import InputError

N, F, D = 11, 2, 150
every_rule = pytest.mark.parametrize("name", RULES)
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=["host", "device passes", pytest.param("cuda", marks=cuda)])
def device(request, monkeypatch):
    """The passes for a device are also run on CPU tensors, in several blocks."""
    monkeypatch.setattr(device_passes, "BLOCK_VALUES", 700)
    if request.param == "device passes":
        monkeypatch.setattr(values, "works_on_host", lambda tensor: False)
    return torch.zeros(1, device="cuda" if request.param == "cuda" else "cpu").device


def options(name, d=D):
    given = {"f": F, "reference": np.ones(d), "weights": np.arange(1, N + 1)}
    return {key: value for key, value in given.items() if key in RULES[name].options}


def sample(seed=0, d=D):
    random = np.random.default_rng(seed)
    return 1 + random.normal(size=(N, d)) * random.uniform(0.5, 1.5, (N, 1))


def host(tensor):
    return tensor.detach().cpu().double().numpy()


@every_rule
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_a_tensor_gives_the_arrays_result_in_its_own_type(name, dtype, device):
    updates = torch.tensor(sample(), dtype=dtype, device=device, requires_grad=True)
    before = host(updates).copy()
    expected = RULES[name].explain(before, **options(name))
    found = RULES[name].explain(updates, **options(name))
    result, rounding = (
        found.aggregate,
        max(torch.finfo(dtype).eps, 1e-5 if dtype.itemsize < 8 else 1e-9),
    )
    assert (result.dtype, result.device, result.requires_grad) == (dtype, device, False)
    assert_allclose(host(result), expected.aggregate, rtol=rounding, atol=rounding)
    assert_allclose(found.influence, expected.influence, atol=1e-4)
    assert torch.equal(RULES[name](updates, **options(name)), result)
    result.zero_()
    assert_array_equal(host(updates), before)


@every_rule
@pytest.mark.parametrize(
    ("dtype", "fault"),
    [("f4", np.nan), ("f4", -np.inf), ("f4", 3e38), ("f8", np.inf), ("f8", -1e300), ("f8", 1e99)],
)
def test_wild_values_are_treated_as_in_an_array(name, dtype, fault, device):
    updates = sample().astype(dtype)
    updates[3, -1], updates[7] = fault, -0.7 * fault
    expected = RULES[name].explain(updates, **options(name))
    tensor = torch.tensor(updates, device=device)
    found = RULES[name].explain(tensor, **options(name))
    assert_array_equal(found.dropped, expected.dropped)
    for result in (found.aggregate, RULES[name](tensor, **options(name))):
        assert_allclose(host(result), expected.aggregate, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["median", "trimmed-mean", "meamed", "bulyan", "krum", "nnm"])
@pytest.mark.parametrize("n", [7, 8, 12])
def test_ties_are_broken_as_in_an_array(name, n, device):
    updates = np.random.default_rng(n).integers(-2, 3, (n, D)).astype(np.float32)
    given = {"f": 1} if "f" in RULES[name].options else {}
    expected = RULES[name].explain(updates, **given)
    found = RULES[name].explain(torch.tensor(updates, device=device), **given)
    assert_allclose(host(found.aggregate), expected.aggregate, atol=1e-6)
    assert_allclose(found.influence, expected.influence, atol=1e-6)


@pytest.mark.parametrize(("dtype", "step"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_distances_between_whole_models_do_not_cancel(dtype, step, device):
    random = np.random.default_rng(0)
    updates = random.normal(0, step, (20, 2000))
    updates[[0, 7, 8, 19]] *= 2
    models = torch.tensor(random.normal(size=2000) + updates, dtype=dtype, device=device)
    influence = aggregators.multi_krum.explain(models, f=4).influence
    assert_array_equal(np.flatnonzero(influence == 0), [0, 7, 8, 19])


def test_chains_round_once_and_autocast_changes_nothing(device):
    chain, updates = Chain("arc+nnm+rfa"), torch.tensor(sample(), device=device).bfloat16()
    expected = chain(updates.float(), F)
    with torch.autocast(device.type, torch.bfloat16):
        assert torch.equal(chain(updates.float(), F), expected)
    assert torch.equal(chain(updates, F), expected.bfloat16())
    assert torch.equal(chain.explain(updates, F).aggregate, expected.bfloat16())


def test_arguments_may_be_tensors(device):
    array, tensor = sample(), torch.tensor(sample(), device=device)
    for call in (
        lambda x: aggregators.centered_clipping(x, previous=x[2]),
        lambda x: aggregators.geometric_median(x, start=x[2], weights=abs(x[:, 0])),
        lambda x: aggregators.fltrust(x, reference=x[1]),
        lambda x: aggregators.foolsgold(x, history=x * x - 2),
        lambda x: aggregators.median(list(x)),
        lambda x: aggregators.median(x.T[::2]),
    ):
        assert_allclose(host(call(tensor)), call(array))
    assert_array_equal(host(tensor), array)


def test_other_types_of_tensor(device):
    whole = torch.tensor([[1], [2], [4], [9]], device=device)
    assert (aggregators.mean(whole).item(), aggregators.mean(whole).dtype) == (4, torch.float64)
    result = aggregators.median(whole.to(torch.float8_e4m3fn))
    assert (result.float().item(), result.dtype) == (3, torch.float8_e4m3fn)


def test_a_users_rule_gets_tensors(device):
    updates = torch.tensor([[1], [torch.nan], [3], [2]], device=device).half()
    result = Chain(lambda rows: rows.amax(dim=0))(updates)
    assert (result.item(), result.dtype, result.device) == (3, torch.float16, device)


class Elsewhere(torch.Tensor):
    """A tensor on a device of its own, which neither NumPy nor a CPU tensor can work with."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        self = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), dtype=held.dtype, device="lazy"
        )
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args, kwargs):
        raise NotImplementedError

    def numpy(self, *, force=False):
        assert force
        return self.cpu().numpy()

    def new_tensor(self, data):
        return Elsewhere(self.held.new_tensor(data))


class OtherDevice(TorchDispatchMode):
    """Runs operations on `Elsewhere` tensors, and counts the values that come back to the host."""

    fetched = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, aten = dict(kwargs or {}), torch.ops.aten
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        away = there = any(isinstance(each, Elsewhere) for each in tensors)
        if away and func not in (aten.copy_.default, aten.index.Tensor):
            assert all(isinstance(each, Elsewhere) or not each.ndim for each in tensors), func
        if kwargs.get("device"):
            there, kwargs["device"] = kwargs["device"].type == "lazy", torch.device("cpu")
        args, kwargs = tree_map(lambda each: getattr(each, "held", each), (args, kwargs))
        result = func(*args, **kwargs)
        self.fetched += result.numel() if away and not there else 0
        return tree_map(lambda r: Elsewhere(r) if there and torch.is_tensor(r) else r, result)


@every_rule
def test_updates_stay_on_their_device(name):
    updates = sample(d=5000).astype(np.float32)
    expected = RULES[name](updates, **options(name, 5000))
    with OtherDevice() as device:
        found = RULES[name].explain(Elsewhere(torch.tensor(updates)), **options(name, 5000))
    assert_allclose(found.aggregate.held, expected, rtol=1e-4, atol=1e-5)
    assert device.fetched < 1000


def network():
    return nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4), nn.Linear(4, 2).bfloat16())


def states(device):
    torch.manual_seed(0)
    found = [network().to(device).state_dict() for _ in range(N)]
    for client, state in enumerate(found):
        state["1.num_batches_tracked"] += 2**60 + client
    found[1] = dict(reversed(found[1].items()))
    return found


def flat(state):
    names = [name for name in network().state_dict() if "num_batches" not in name]
    return np.concatenate([host(state[name]).ravel() for name in names])


@every_rule
def test_state_dicts_give_a_state_dict_that_loads(name, device):
    sent = states(device)
    matrix = np.array([flat(state) for state in sent])
    given = options(name, matrix.shape[1])
    expected = RULES[name](
        matrix, **given | ({"reference": matrix[4]} if "reference" in given else {})
    )
    found = RULES[name](sent, **given | ({"reference": sent[4]} if "reference" in given else {}))
    results = found if RULES[name].mixes else [found]
    assert_allclose([*map(flat, results)], np.atleast_2d(expected), rtol=2**-8, atol=1e-5)
    for result in results:
        assert [(k, v.shape, v.dtype, v.device) for k, v in result.items()] == [
            (k, v.shape, v.dtype, v.device) for k, v in sent[0].items()
        ]
        assert result["1.num_batches_tracked"].item() == 2**60 + N // 2
        network().load_state_dict(result)


def test_a_chain_names_the_state_dict_that_is_not_finite(device):
    sent = states(device)
    sent[3]["2.bias"][0] = torch.nan
    chain = Chain("nnm+centered-clipping")
    result, influence, dropped = chain.explain(sent, F, previous=sent[0])
    assert (dropped.tolist(), influence[3]) == ([3], 0)
    expected = chain([flat(state) for state in sent], F, previous=flat(sent[0]))
    assert_allclose(flat(result), expected, rtol=2**-8, atol=1e-5)


def test_state_dicts_of_arrays_need_no_torch():
    program = """
import sys, numpy as np
from fairhold import aggregators
sent = [{"w": np.full((2, 2), i, "f2"), "b": np.array(i / 4), "n": np.array(i)} for i in (1, 2, 9)]
result = aggregators.mean(sent)
assert result["w"].tolist() == [[4, 4], [4, 4]] and result["w"].dtype == "f2"
assert (result["b"], result["b"].shape, result["n"]) == (1, (), 2)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


ONE = {"w": torch.ones(2)}


@pytest.mark.parametrize(
    ("updates", "message"),
    [
        ([ONE, {}], "State dict 1 lacks the entry 'w'"),
        ([ONE, ONE, ONE | {"x": 1}], "State dict 2 has an extra entry 'x'"),
        ([ONE, {"w": torch.ones(1, 2)}], r"State dict 1 has 'w' as .*\(1, 2\)"),
        ([ONE, {"w": torch.ones(2).half()}], "State dict 1 has 'w' as .*float16"),
        ([ONE, torch.ones(2)], "not a mapping"),
        ([{"w": "text"}], "'w' is a str, not a tensor"),
        ([{"n": torch.tensor(1)}], "no floating-point entries"),
        ([torch.ones(2), torch.ones(3)], "cannot be stacked"),
        (ONE, "list of them"),
        (torch.ones(3), r"n × d .* \(3,\)"),
        (torch.ones(3, 2, dtype=torch.complex64), "real numbers"),
        (torch.ones(3, 2).to_sparse(), "dense"),
        (torch.ones(3, 2, device="meta"), "holds its values"),
    ],
)
def test_refusal_names_the_cause(updates, message):
    with pytest.raises(InputError, match=message):
        aggregators.median(updates)
