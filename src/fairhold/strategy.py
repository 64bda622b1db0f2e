"""fairhold's robust rules as a strategy for an existing Flower app, with any model."""

import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from logging import INFO, WARNING
from typing import Any, cast

import numpy as np

from fairhold import aggregators
from fairhold.aggregators.core.chain import RuleSource
from fairhold.aggregators.core.matrix import LARGEST
from fairhold.aggregators.core.rule import positive, tolerable, whole
from fairhold.aggregators.core.weights import capped
from fairhold.arrays import Floats, generator
from fairhold.errors import InputError, RunError

try:
    from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
    from flwr.common import log
    from flwr.serverapp import Grid
    from flwr.serverapp.strategy import FedAvg, Result
except ModuleNotFoundError as error:
    raise InputError("The strategy needs Flower: pip install 'fairhold[flower]'") from error

# The running statistics of batch normalisation, as PyTorch and Keras name them.
VARIANCES = ("*running_var", "*moving_variance*")
BUFFERS = ("*running_mean", "*moving_mean*", *VARIANCES)
POLL_SECONDS = 1.0


@dataclass
class RoundReport:
    """What became of each node's reply, by node id, and why the round was skipped if it was."""

    influence: dict[int, float] = field(default_factory=dict)
    refused: dict[int, str] = field(default_factory=dict)
    skipped: str | None = None


class _Malformed(Exception):
    """A reply that no working client sends. Its sender is one of the f."""


class RobustStrategy(FedAvg):
    """Screens every reply, and aggregates the changes to the model with a robust `rule`.

    `rule` and its `options` are those of `aggregators.Chain`; up to `f` nodes may be Byzantine.
    Nodes count equally unless `weighted`. Integer arrays, and those whose names match a pattern
    in `buffers`, bypass the rule and take their median. `reference(round, arrays)` is the server's
    own training, for FLTrust. The last f nodes to answer are given at least `patience` seconds.
    Other arguments are FedAvg's. `reports` has an entry for each round.
    """

    def __init__(
        self,
        rule: RuleSource = "multi-krum",
        *,
        f: int,
        options: Mapping[str, Any] | None = None,
        weighted: bool = False,
        buffers: Sequence[str] = (),
        reference: Callable[[int, ArrayRecord], ArrayRecord] | None = None,
        seed: int | None = None,
        patience: float = 60.0,
        **fedavg: Any,
    ) -> None:
        self.chain = aggregators.Chain(rule, options=options)
        least = self.chain.least_clients(whole("f", f, 0))
        self.chain.check(least, f)
        if self.chain.takes("own"):
            raise InputError("monna is for a peer that trusts its own update. A server has none.")
        if self.chain.takes("reference") != (reference is not None):
            raise InputError("fltrust needs a `reference`, and other rules take none.")
        if weighted and "weights" not in self.chain.rules[0].options:
            raise InputError(f"{self.chain.name} has no weighted form.")
        super().__init__(**fedavg)
        self.min_train_nodes = max(self.min_train_nodes, least)
        if not fedavg.get("train_metrics_aggr_fn"):
            self.train_metrics_aggr_fn = self._trimmed_metrics
        if not fedavg.get("evaluate_metrics_aggr_fn"):
            self.evaluate_metrics_aggr_fn = self._trimmed_metrics
        self.f, self.weighted, self.reference = f, weighted, reference
        self.buffers = (*BUFFERS, *([buffers] if isinstance(buffers, str) else buffers))
        self.seed = secrets.randbits(63) if seed is None else seed
        self.patience = positive("patience", patience)
        self.reports: dict[int, RoundReport] = {}
        self._asked: set[int] = set()
        self._previous: Floats | None = None
        self._histories: dict[int, Floats] = {}

    def summary(self) -> None:
        log(INFO, "\t├──> Rule: %s, tolerating %d Byzantine", self.chain.name, self.f)
        super().summary()

    def start(self, grid: Grid, *args: Any, **kwargs: Any) -> Result:
        """Flower's round loop, in which up to f silent nodes cannot hold up the others."""
        if isinstance(grid, Grid):
            least = self.chain.least_clients(self.f)
            grid = cast(Grid, _QuorumGrid(grid, self.f, least, self.patience))
        return super().start(grid, *args, **kwargs)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._model = _Model(arrays, self.buffers)
        messages = list(super().configure_train(server_round, arrays, config, grid))
        self._asked = {message.metadata.dst_node_id for message in messages}
        if messages:
            self.chain.check(len(messages), self.f)
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        report = self.reports[server_round] = RoundReport()
        accepted, malformed = self._screen(replies, report.refused, with_model=True)
        report.refused |= dict.fromkeys(
            sorted(self._asked - accepted.keys() - report.refused.keys()), "it did not answer"
        )
        _log_refusals(report.refused)
        if report.refused and not accepted:
            reasons = Counter(report.refused.values()).most_common(3)
            raise RunError(
                f"Round {server_round} got no usable reply. "
                + " ".join(f"For {count} of the nodes, {reason}." for reason, count in reasons)
            )
        arrays = self._model.record
        f = tolerable(self.chain.least_clients, self.f, len(accepted), malformed)
        if len(accepted) < (least := self.chain.least_clients(f)):
            report.skipped = f"{len(accepted)} replies are usable, and the rule needs {least}"
        else:
            try:
                arrays, report.influence = self._step(server_round, accepted, f)
            except _Malformed as fault:
                report.skipped = f"the new model is not usable: {fault}"
        if report.skipped:
            log(WARNING, "Round %d leaves the model as it was: %s.", server_round, report.skipped)
        return arrays, self._metrics(accepted, self.train_metrics_aggr_fn)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        refused: dict[int, str] = {}
        accepted, _ = self._screen(replies, refused, with_model=False)
        _log_refusals(refused)
        return self._metrics(accepted, self.evaluate_metrics_aggr_fn)

    def _screen(
        self, replies: Iterable[Message], refused: dict[int, str], with_model: bool
    ) -> tuple[dict[int, RecordDict], int]:
        """The usable replies in the order of their nodes, and how many nodes proved faulty."""
        by_node = defaultdict(list)
        for reply in replies:
            by_node[reply.metadata.src_node_id].append(reply)
        accepted, malformed = {}, 0
        for node, (reply, *more) in sorted(by_node.items()):
            if with_model and node not in self._asked:
                refused[node] = "it was not asked"
            elif more:
                refused[node] = "it answered more than once"
            elif reply.has_error():
                refused[node] = f"it failed: {reply.error.reason!r:.200}"
            else:
                try:
                    if not self._count(reply.content):
                        refused[node] = "it used no examples"
                        continue
                    if with_model:
                        self._model.check(_only(reply.content.array_records, "ArrayRecord"))
                    accepted[node] = reply.content
                except _Malformed as fault:
                    refused[node] = str(fault)
                    malformed += 1
        return accepted, malformed

    def _count(self, content: RecordDict) -> float:
        count = _only(content.metric_records, "MetricRecord").get(self.weighted_by_key)
        if not isinstance(count, int | float) or not 0 <= count < LARGEST:
            raise _Malformed(f"its {self.weighted_by_key!r} is {count!r:.40}, not a count")
        return float(count)

    def _step(
        self, server_round: int, accepted: dict[int, RecordDict], f: int
    ) -> tuple[ArrayRecord, dict[int, float]]:
        model = self._model
        records = [_only(content.array_records, "ArrayRecord") for content in accepted.values()]
        updates = model.changes(records)
        values: dict[str, Any] = {"previous": self._previous}
        values["seed"] = int(generator(self.seed, server_round).integers(2**63))
        if self.weighted:
            values["weights"] = capped(np.array([*map(self._count, accepted.values())]), f)
        if self.reference:
            values["reference"] = model.changes([self.reference(server_round, model.record)])[0]
        if self.chain.takes("history"):
            for node, update in zip(accepted, updates, strict=True):
                total = self._histories.get(node, 0) + update.astype(float)
                self._histories[node] = total.clip(-LARGEST, LARGEST)
            values["history"] = [self._histories[node] for node in accepted]
        change, influence, _ = self.chain.explain(updates, f, **values)
        arrays = model.moved(change, records)
        self._previous = change
        shares = {} if influence is None else dict(zip(accepted, influence.tolist(), strict=True))
        return arrays, shares

    def _metrics(
        self, accepted: dict[int, RecordDict], combine: Callable[..., MetricRecord]
    ) -> MetricRecord | None:
        """Combine the metrics of the replies that have the usual names and lengths."""
        forms = {
            node: frozenset(
                (record, name, np.shape(value))
                for record, metrics in content.metric_records.items()
                for name, value in metrics.items()
            )
            for node, content in accepted.items()
        }
        if not forms:
            return None
        [(usual, _)] = Counter(forms.values()).most_common(1)
        return combine([accepted[n] for n in forms if forms[n] == usual], self.weighted_by_key)

    def _trimmed_metrics(self, contents: list[RecordDict], count_key: str) -> MetricRecord:
        records = [_only(content.metric_records, "MetricRecord") for content in contents]
        f, combined = min(self.f, (len(records) - 1) // 2), MetricRecord()
        for name in sorted(records[0].keys() - {count_key}):
            values = np.array([record[name] for record in records], float)
            with suppress(InputError):  # too few nodes have a finite value for it
                mean = aggregators.trimmed_mean(values.reshape(len(records), -1), f)
                combined[name] = mean.reshape(values.shape[1:]).tolist()
        return combined


@dataclass
class _QuorumGrid:
    """A grid that, once all but f nodes and `least` have answered, waits only as long again.

    A node that answered the last time that it was asked gets at least `patience` seconds.
    """

    grid: Grid
    f: int
    least: int
    patience: float
    silent: set[int] = field(default_factory=set)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.grid, name)

    def send_and_receive(self, messages: Iterable[Message], timeout: float | None) -> list[Message]:
        messages, began = list(messages), time.monotonic()
        asked = {message.metadata.dst_node_id for message in messages}
        pending, waiting = set(self.grid.push_messages(messages)), set(asked)
        replies: list[Message] = []
        limit = quorum = np.inf
        while pending:
            for reply in self.grid.pull_messages(pending):
                replies.append(reply)
                pending = pending - {reply.metadata.reply_to_message_id}
                waiting.discard(reply.metadata.src_node_id)
            elapsed = time.monotonic() - began
            if len(pending) <= min(self.f, len(asked) - self.least):
                quorum = min(quorum, elapsed)
                limit = quorum + max(quorum, self.patience if waiting - self.silent else 0)
            if not pending or elapsed >= min(limit, np.inf if timeout is None else timeout):
                break
            time.sleep(min(POLL_SECONDS, 0.01 + elapsed / 4))
        self.silent = self.silent - asked | waiting
        return replies


class _Model:
    """The global model, and the way between its arrays and the rules' flat updates."""

    def __init__(self, record: ArrayRecord, buffers: Sequence[str]) -> None:
        self.record = record
        self.arrays = {name: array.numpy() for name, array in record.items()}
        self.places: dict[str, slice] = {}
        self.size = 0
        for name, array in self.arrays.items():
            if array.dtype.kind not in "fiub" or not _finite(array):
                raise InputError(f"The model's array {name!r} must hold finite real numbers.")
            if array.dtype.kind == "f" and not _matches(name, buffers):
                self.places[name] = slice(self.size, self.size + array.size)
                self.size += array.size
        if not self.size:
            raise InputError("The model has no floating-point parameters to aggregate.")
        self.dtype = np.result_type(np.float32, *{self.arrays[name].dtype for name in self.places})

    def check(self, record: ArrayRecord) -> None:
        """Raise `_Malformed` unless `record` is a usable version of this model."""
        for name in sorted(record.keys() ^ self.arrays.keys()):
            raise _Malformed(
                f"its array {name!r:.80} is {'extra' if name in record else 'missing'}"
            )
        for name, own in self.arrays.items():
            try:
                array = record[name].numpy()
                shape, dtype = array.shape, array.dtype
            except Exception:  # NumPy's parser fails in many ways on arbitrary bytes
                raise _Malformed(f"its array {name!r} cannot be read") from None
            if shape != own.shape or not (
                dtype == own.dtype or dtype.kind == own.dtype.kind == "f"
            ):
                raise _Malformed(
                    f"its array {name!r} is {dtype!s:.40} {shape}, not {own.dtype} {own.shape}"
                )
            with np.errstate(over="ignore"):  # a wider float must fit the model's
                array = array.astype(own.dtype, copy=False)
            if not _finite(array):
                raise _Malformed(f"its array {name!r} is not finite")
            if _matches(name, VARIANCES) and (array < 0).any():
                raise _Malformed(f"its variance {name!r} is negative")

    def changes(self, records: Sequence[ArrayRecord]) -> Floats:
        """Each record's parameters less the model's, on which norms and angles are taken."""
        changes = np.empty((len(records), self.size), self.dtype)
        for change, record in zip(changes, records, strict=True):
            for name, place in self.places.items():
                new, old = record[name].numpy().ravel(), self.arrays[name].ravel()
                np.subtract(new, old, out=change[place], dtype=self.dtype)
        return changes

    def moved(self, change: Floats, records: Sequence[ArrayRecord]) -> ArrayRecord:
        """The model after `change`, with the median of the `records`' buffers."""
        moved = ArrayRecord()
        for name, own in self.arrays.items():
            if name in self.places:
                new = own + change[self.places[name]].reshape(own.shape)
            else:
                # The lower median is a value that was sent, so integers stay exact.
                sent = [record[name].numpy() for record in records]
                new = np.sort(sent, axis=0)[(len(sent) - 1) // 2]
            moved[name] = Array(np.asarray(new, own.dtype))
        self.check(moved)
        return moved


def _only(records: Mapping[str, Any], kind: str) -> Any:
    if len(records) != 1:
        raise _Malformed(f"it sent {len(records)} {kind}s, not one")
    return next(iter(records.values()))


def _finite(array: Floats) -> bool:
    return array.size == 0 or -LARGEST / 2 < float(array.min()) <= float(array.max()) < LARGEST / 2


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _log_refusals(refused: Mapping[int, str]) -> None:
    for node, reason in refused.items():
        log(WARNING, "Node %d is left out: %s.", node, reason)
