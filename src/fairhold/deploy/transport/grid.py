"""One Flower run on the SuperLink, executed by this process: push messages, and pull replies."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx
from flwr.cli.build import build_fab_from_files
from flwr.common.constant import SUPERLINK_NODE_ID, Status
from flwr.proto import control_pb2, runtime_pb2
from flwr.proto.fab_pb2 import Fab
from flwr.supercore.constant import TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.runtime import RuntimeHttpClient

from fairhold.deploy.coordinator.consortium import Consortium
from fairhold.deploy.transport.connection import connect, heartbeats
from fairhold.deploy.transport.locks import alone
from fairhold.deploy.transport.parcels import unwrap, wrap
from fairhold.errors import RunError

# Flower wants an app for every run. This one holds no code, and nobody fetches or loads it.
_APP = b"""
[project]
name = "fairhold"
version = "1.0.0"
[tool.flwr.app]
publisher = "fairhold"
[tool.flwr.app.components]
serverapp = "installed:coordinator"
clientapp = "installed:site"
"""


@dataclass(frozen=True)
class Session:
    """One connection of a site. What was delivered in an earlier one may have been lost."""

    node_id: int
    since: str


@dataclass(frozen=True)
class Grid:
    """The calls of Flower's grid, none of which waits for a site."""

    client: RuntimeHttpClient
    run_id: int
    names: Mapping[bytes, str]
    """By public key."""

    def online(self) -> dict[str, Session]:
        """The roster's sites that are connected."""
        return {
            self.names[node.public_key]: Session(node.node_id, node.last_activated_at)
            for node in self.client.GetNodes(runtime_pb2.GetNodesRequest()).nodes
            if node.public_key in self.names
        }

    def push(self, parcels: Sequence[tuple[Session, bytes]]) -> list[str]:
        """Send sealed instructions, and return the identifiers to pull their replies by."""
        wrapped = [wrap(each, self.run_id, SUPERLINK_NODE_ID, to.node_id) for to, each in parcels]
        messages, trees = zip(*wrapped, strict=True)
        self.client.PushMessages(
            runtime_pb2.PushAppMessagesRequest(messages_list=messages, message_object_trees=trees)
        )
        return [message.metadata.message_id for message in messages]

    def pull(self, identifiers: Sequence[str]) -> dict[str, bytes | None]:
        """The replies that have come. `None` means that the message was lost."""
        try:
            found = self.client.PullMessages(
                runtime_pb2.PullAppMessagesRequest(message_ids=identifiers)
            )
        except httpx.HTTPStatusError as error:
            if error.response.status_code != httpx.codes.INTERNAL_SERVER_ERROR:
                raise
            return {}  # One site's malformed message. Those lost with it show at the next pull.
        return {
            message.metadata.reply_to_message_id: (
                None if message.HasField("error") else unwrap(message)
            )
            for message in found.messages_list
        }


@contextmanager
def open_grid(consortium: Consortium) -> Iterator[Grid]:
    """Start a run, in place of any that a killed process left behind, and stop it afterwards."""
    stopped = (
        "The coordinator is not running, or is still starting. Start it with "
        "`fairhold deploy serve`, and wait until it listens"
    )
    try:
        with alone(consortium.folder / "train.lock", "A run is training"):
            if not consortium.link_port.exists():
                raise RunError(f"{stopped}.")
            address = f"127.0.0.1:{consortium.link_port.read_text()}"
            with connect(ControlHttpClient, address, consortium.authority) as control:
                _stop_runs(control)
                try:
                    with _run(consortium, address, control) as grid:
                        yield grid
                finally:
                    with suppress(httpx.HTTPError):
                        _stop_runs(control)  # the one way of ending that frees a run's memory
    except httpx.TransportError as error:
        raise RunError(f"{stopped}, and repeat this command to carry on. ({error})") from None
    except httpx.HTTPStatusError as error:
        raise RunError(
            f"The SuperLink ended the run, with status {error.response.status_code}. Repeat this "
            "command to carry on."
        ) from None


@contextmanager
def _run(consortium: Consortium, address: str, control: ControlHttpClient) -> Iterator[Grid]:
    app, _ = build_fab_from_files({"pyproject.toml": _APP})
    fab = Fab(hash_str=hashlib.sha256(app).hexdigest(), content=app)
    control.StartRun(control_pb2.StartRunRequest(fab=fab))
    executor = SuperExecAuthHttpInterceptor(
        master_secret=consortium.link_secret.read_bytes(),
        protected_methods=["/flwr.proto.Runtime/AcquireTask"],
    )
    with connect(RuntimeHttpClient, address, consortium.authority, [executor]) as client:
        wanted = runtime_pb2.AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
        token = RuntimeTokenHttpInterceptor(client.AcquireTask(wanted).token)
    with connect(RuntimeHttpClient, address, consortium.authority, [token]) as client:
        run_id = client.PullTaskInput(runtime_pb2.PullTaskInputRequest()).run.run_id
        names = {public_key_to_bytes(key): name for name, key in consortium.roster().items()}
        beat = runtime_pb2.SendTaskHeartbeatRequest()
        with heartbeats(lambda: client.SendTaskHeartbeat(beat).success):
            yield Grid(client, run_id, names)


def _stop_runs(control: ControlHttpClient) -> None:
    for run in control.ListRuns(control_pb2.ListRunsRequest()).run_dict.values():
        if run.status.status != Status.FINISHED:
            control.StopRun(control_pb2.StopRunRequest(run_id=run.run_id))
