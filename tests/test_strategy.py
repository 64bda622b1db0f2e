"""The Flower strategy, driven by Flower's own round loop over a grid of scripted nodes."""

import os

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Error, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid as FlowerGrid
from flwr.serverapp.strategy import FedAvg, FedMedian
from flwr.supercore.task_identity import TaskIdentity
from numpy.testing import assert_allclose, assert_array_equal

import fairhold.strategy
from fairhold.aggregators import RULES
from fairhold.errors import InputError, RunError
from fairhold.strategy import RobustStrategy

ZEROS = {"w": np.zeros(2, np.float32)}


@pytest.fixture(autouse=True)
def inside_a_run(monkeypatch):
    """Flower builds messages only within a run."""
    for name in ("_task_id", "_run_id", "_node_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)


class Grid:
    """A node is a function from the model to a reply's content, an Error, or None for silence."""

    def __init__(self, nodes, repeat=1):
        self.nodes, self.repeat = dict(enumerate(nodes, start=10)), repeat

    def get_node_ids(self):
        return list(self.nodes)

    def send_and_receive(self, messages, timeout):
        for message in messages:
            node = message.metadata.dst_node_id
            answer = self.nodes[node](unpack(message.content["arrays"]))
            if answer is not None:
                yield from [Message(answer, reply_to=message)] * (self.repeat if node == 10 else 1)


def pack(arrays):
    return ArrayRecord({k: v if isinstance(v, Array) else Array(v) for k, v in arrays.items()})


def unpack(record):
    return {name: array.numpy() for name, array in record.items()}


def content(arrays, count=100, **metrics):
    metrics = MetricRecord({"num-examples": count, **metrics})
    return RecordDict({"arrays": pack(arrays), "metrics": metrics})


def adds(change, count=100, **metrics):
    return lambda model: content({"w": model["w"] + np.float32(change)}, count, **metrics)


def sends(count=100, **arrays):
    return lambda model: content(arrays, count)


def run(strategy, nodes, model=ZEROS, rounds=1):
    return unpack(strategy.start(Grid(nodes), pack(model), rounds).arrays)


@pytest.mark.parametrize(
    ("ours", "flowers"),
    [({"rule": "mean", "f": 0, "weighted": True}, FedAvg), ({"rule": "median", "f": 2}, FedMedian)],
)
def test_it_agrees_with_flower_on_good_replies(ours, flowers):
    nodes = [adds([i, -(i**2)], count=10 * i) for i in range(1, 7)]
    result = run(RobustStrategy(**ours), nodes, rounds=2)
    assert_allclose(result["w"], run(flowers(), nodes, rounds=2)["w"], rtol=1e-6)


@pytest.mark.parametrize("rule", [*sorted(RULES.keys() - {"monna", "mean"}), "arc+nnm+median"])
def test_every_rule_withstands_sybils_whatever_the_order_of_replies(rule):
    random = np.random.default_rng(0)
    nodes = [adds(-1e6)] * 2 + [adds(change) for change in random.normal(1, 1, (11, 300))]
    model = {"w": np.zeros(300, np.float32)}
    rule += "+median" if rule in RULES and RULES[rule].mixes else ""
    reference = (
        (lambda _, arrays: pack({"w": arrays["w"].numpy() + 1})) if rule == "fltrust" else None
    )
    # Flower samples the nodes in a new order every time.
    first, second = (
        run(RobustStrategy(rule, f=2, seed=1, reference=reference), nodes, model, 2)["w"]
        for _ in range(2)
    )
    assert 0.5 < first.mean() < 2.5
    assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (adds([1, 2], 0), "it used no examples"),
        (sends(w=np.zeros(3, np.float32)), r"its array 'w' is float32 \(3,\)"),
        (lambda model: Error(1, "out of memory"), "it failed: 'out of memory'"),
        (lambda model: None, "it did not answer"),
    ],
)
def test_a_round_that_refuses_everyone_is_an_error(node, reason):
    strategy = RobustStrategy("median", f=1)
    with pytest.raises(
        RunError, match=f"Round 1 got no usable reply. For 3 of the nodes, {reason}"
    ):
        run(strategy, [node] * 3)
    assert list(strategy.reports[1].refused) == [10, 11, 12]


def test_a_round_that_trains_nobody_by_choice_is_no_error():
    strategy = RobustStrategy("median", f=1, fraction_train=0.0)
    assert_array_equal(run(strategy, [adds(1)] * 3)["w"], [0, 0])


@pytest.mark.parametrize(
    ("held", "sent"), [("f8", "f4"), ("f4", "f8"), ("f4", "f2"), ("f2", "f8"), ("f8", ">f8")]
)
def test_replies_in_another_precision_train_and_the_model_keeps_its_own(held, sent):
    def node(change):
        return lambda model: content({k: (v + change).astype(sent) for k, v in model.items()})

    strategy = RobustStrategy("median", f=1)
    model = {"w": np.zeros(2, held), "running_var": np.ones(2, held)}
    result = run(strategy, [node(1), node(2), node(9)], model, rounds=2)
    assert_array_equal(list(result.values()), [[4, 4], [5, 5]])
    assert {array.dtype for array in result.values()} == {np.dtype(held)}
    assert not strategy.reports[2].refused


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (adds(np.nan), "'w' is not finite"),
        (adds([0, -np.inf]), "'w' is not finite"),
        (sends(w=np.full(2, 1e60)), "'w' is not finite"),
        (sends(w=np.zeros(3, np.float32)), "float32 (3,), not float32 (2,)"),
        (sends(w=np.zeros(2, np.int64)), "int64 (2,), not float32"),
        (sends(w=np.array(["a", "b"])), "not float32"),
        (sends(**ZEROS, **{"\x1b[2J": np.zeros(1)}), r"'\x1b[2J' is extra"),
        (sends(), "'w' is missing"),
        (sends(w=Array("float32", (2,), "numpy.ndarray", b"\x93NUMPY junk")), "cannot be read"),
        (sends(w=Array("float32", (2,), "numpy.ndarray", Array(np.zeros(9)).data)), "(9,)"),
        (sends(-900, **ZEROS), "-900, not a count"),
        (sends(float("nan"), **ZEROS), "nan, not a count"),
        (sends([1, 2], **ZEROS), "not a count"),
        (lambda model: RecordDict(), "0 MetricRecords"),
        (lambda model: Error(1, "out of memory"), "out of memory"),
        (lambda model: None, "did not answer"),
    ],
)
def test_one_bad_reply_is_left_out_and_named(node, reason):
    strategy = RobustStrategy("median", f=1)
    assert_array_equal(run(strategy, [node, adds(1), adds(2), adds(3), adds(4)])["w"], [2.5, 2.5])
    report = strategy.reports[1]
    assert report.influence == {11: 0, 12: 0.5, 13: 0.5, 14: 0}
    assert list(report.refused) == [10]
    assert reason in report.refused[10]


@FlowerGrid.register
class SlowGrid(Grid):
    """Each node answers after its delay, on a clock that only sleeping moves."""

    def __init__(self, delays, monkeypatch):
        super().__init__([adds(1)] * len(delays))
        self.delays, self.now, self.sent = dict(enumerate(delays, start=10)), 0.0, []
        monkeypatch.setattr(fairhold.strategy, "time", self)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def push_messages(self, messages):
        for message in messages:
            message.metadata.__dict__["_message_id"] = str(len(self.sent))
            self.sent.append((message, self.now + self.delays[message.metadata.dst_node_id]))
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, ids):
        sent = [self.sent[int(each)] for each in ids]
        return self.send_and_receive([message for message, due in sent if due <= self.now], None)


@pytest.mark.parametrize(
    ("delays", "seconds", "left_out"),
    [
        ([5, 5, 5, np.inf], 65 + 10 + 10, [13]),
        ([5, 5, 5, 50], 3 * 50, []),
        ([500, 500, 500, 900], 3 * 900, []),
        ([5, 5, 200, 200], 3 * 200, []),  # more than f
        ([5, 5, 200], 3 * 200, []),  # the rule needs all three
        ([5, 5, np.inf], 3 * 3600, [12]),
    ],
)
def test_a_silent_node_does_not_stall_the_rounds(monkeypatch, delays, seconds, left_out):
    grid = SlowGrid(delays, monkeypatch)
    strategy = RobustStrategy("median", f=1, fraction_evaluate=0.0)
    strategy.start(grid, pack(ZEROS), 3)
    assert seconds <= grid.now < seconds + 10
    assert [list(report.refused) for report in strategy.reports.values()] == [left_out] * 3


def test_a_node_cannot_vote_twice():
    strategy = RobustStrategy("median", f=1)
    result = strategy.start(Grid([adds(9), adds(1), adds(2), adds(3)], repeat=5), pack(ZEROS), 1)
    assert_array_equal(result.arrays["w"].numpy(), [2, 2])


def test_a_malformed_reply_counts_toward_f_but_silence_does_not():
    good = [adds(1), adds(2), adds(3)]
    assert_allclose(run(RobustStrategy(f=1), [*good, adds(np.nan)])["w"], [2, 2])
    strategy = RobustStrategy(f=1)
    assert_array_equal(run(strategy, [*good, lambda model: None])["w"], [0, 0])
    assert "needs 4" in strategy.reports[1].skipped


@pytest.mark.parametrize("rule", ["multi-krum", "rfa", "ndc", "mean"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_huge_count_buys_no_influence(rule, weighted):
    strategy = RobustStrategy(rule, f=1, weighted=weighted)
    result = run(strategy, [adds(1, count=1e12)] + [adds(0)] * 9)
    assert strategy.reports[1].influence[10] <= 0.1 + 1e-9
    assert result["w"].max() <= (0.1 + 1e-6 if rule == "mean" else 1e-4)


def test_capped_counts_leave_attackers_under_half_of_the_weight():
    nodes = [adds(1000, count=1e12)] * 2 + [adds(0, count) for count in (5000, 10, 10)]
    assert run(RobustStrategy("rfa", f=2, weighted=True), nodes)["w"].max() < 0.01


def test_small_changes_to_large_weights_are_told_apart():
    random = np.random.default_rng(0)
    model = {"w": random.standard_normal(100_000, np.float32)}
    nodes = [adds(random.normal(0, 3e-4 if i < 4 else 1e-4, 100_000)) for i in range(20)]
    strategy = RobustStrategy("multi-krum", f=4)
    run(strategy, nodes, model)
    assert [n for n, share in strategy.reports[1].influence.items() if not share] == [
        10,
        11,
        12,
        13,
    ]


def test_a_model_that_overflows_is_not_adopted():
    strategy = RobustStrategy(lambda updates: updates.sum(axis=0), f=0)
    model = {"w": np.zeros(1, np.float16)}
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert run(strategy, [sends(w=np.float16([6e4]))] * 2, model)["w"] == 0
    assert "not finite" in strategy.reports[1].skipped


def test_batch_norm_buffers_and_frozen_layers_survive():
    import torch

    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 1)
    )
    network[0].requires_grad_(False)
    network[1].num_batches_tracked += 2**60
    model = unpack(ArrayRecord(network.state_dict()))

    def trains(**forged):
        def node(arrays):
            network.load_state_dict(pack(arrays).to_torch_state_dict())
            network.zero_grad()
            network(torch.randn(32, 3)).square().mean().backward()
            for parameter in network[1:].parameters():
                parameter.data -= 0.1 * parameter.grad
            return content(unpack(ArrayRecord(network.state_dict())) | forged)

        return node

    wild = {"1.running_mean": np.full(4, 1e30, np.float32), "1.num_batches_tracked": np.array(-1)}
    nodes = [trains(**wild), trains(**{"1.running_var": -np.ones(4, np.float32)}), *[trains()] * 4]
    strategy = RobustStrategy("ndc", f=2)
    result = run(strategy, nodes, model, rounds=3)
    assert [(k, v.shape, v.dtype) for k, v in result.items()] == [
        (k, v.shape, v.dtype) for k, v in model.items()
    ]
    assert_array_equal(result["0.weight"], model["0.weight"])
    assert not np.allclose(result["2.weight"], model["2.weight"])
    assert result["1.num_batches_tracked"].item() == 2**60 + 3
    assert result["1.running_var"].min() > 0
    assert abs(result["1.running_mean"]).max() < 1
    assert "negative" in strategy.reports[3].refused[11]
    assert strategy.reports[3].influence[10] > 0.1  # its buffers did not count toward its norm


def test_buffers_can_be_named():
    model = {"0": np.zeros(1), "1": np.zeros(1)}
    nodes = [sends(**dict.fromkeys(model, np.array([value]))) for value in (1.0, 2.0, 9.0)]
    result = run(RobustStrategy("mean", f=0, buffers=["1"]), nodes, model)
    assert (result["0"], result["1"]) == (pytest.approx(4), 2)


def test_no_node_can_forge_or_break_the_metrics():
    nodes = [adds(0, loss=loss, auc=np.nan, cells=[loss, 0.0]) for loss in (1.0, 2.0, 3.0)]
    nodes += [adds(0, 1e12, loss=1e9, auc=np.nan, cells=[np.nan, 0.0]), adds(0, loss=[1.0], x=1)]
    result = RobustStrategy("median", f=1).start(Grid(nodes), pack(ZEROS), 1)
    for metrics in (result.train_metrics_clientapp, result.evaluate_metrics_clientapp):
        assert dict(metrics[1]) == {"loss": 2.5, "cells": [2, 0]}


def test_training_waits_for_the_nodes_that_the_rule_needs():
    assert RobustStrategy("bulyan", f=1, min_train_nodes=2).min_train_nodes == 7


@pytest.mark.parametrize(
    ("rule", "arguments", "message"),
    [
        ("fltrust", {}, "needs a `reference`"),
        ("monna", {}, "A server has none"),
        ("median", {"weighted": True}, "no weighted form"),
        ("median", {"f": -1}, "whole number"),
        ("mda", {"f": 30}, "at most 24"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(rule, arguments, message):
    with pytest.raises(InputError, match=message):
        RobustStrategy(rule, **{"f": 1} | arguments)
