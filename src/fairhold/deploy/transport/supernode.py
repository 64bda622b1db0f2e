"""A site's connection to the SuperLink: Flower's SuperNode client, in the site's own process.

The `flower-supernode` program fetches each run's app and starts a process per message to execute
it, with pauses of 3 s. This uses the same client, key and calls, and never fetches an app.
"""

import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn, Protocol

import httpx
from flwr.common.constant import HEARTBEAT_DEFAULT_INTERVAL, SUPERLINK_NODE_ID
from flwr.proto import fleet_pb2
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import Message
from flwr.proto.node_pb2 import Node
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fairhold.deploy.site.bundle import Bundle
from fairhold.deploy.transport.connection import connect, heartbeats, pause_after
from fairhold.deploy.transport.locks import alone
from fairhold.deploy.transport.parcels import unwrap, wrap
from fairhold.errors import RunError
from fairhold.storage import write_atomically

REFUSALS_BEFORE_LEAVING = 4
"""The coordinator takes a second or so to enrol a new site, and retries are a second apart."""


class Answerer(Protocol):
    """What sits behind the connection."""

    def answer(self, sealed: bytes) -> bytes | None:
        """The sealed reply to a sealed instruction, if it is to have one."""

    def apologise(self, sealed: bytes) -> bytes:
        """A sealed reply that says that the real one was too large."""


def fleet_client(bundle: Bundle) -> FleetHttpClient:
    """A client that proves the site's identity with each call."""
    identity = NodeAuthHttpInterceptor(bundle.key, bundle.key.public_key())
    return connect(FleetHttpClient, bundle.membership.address, bundle.authority, [identity])


def attend(bundle: Bundle, site: Answerer, report: Callable[[str], None]) -> NoReturn:
    """Answer instructions until interrupted, reconnecting whenever the coordinator is lost."""
    address = bundle.membership.address
    refusals, told = 0, ""
    with alone(bundle.folder / "join.lock", "This site is running"), fleet_client(bundle) as client:
        while True:
            try:
                with session(bundle, client) as node:
                    report(f"Connected to {address} as {bundle.membership.name}.")
                    refusals, told = 0, ""
                    _answer_all(client, node, site)
            except httpx.HTTPError as error:
                if _failed_verification(error):
                    raise RunError(
                        f"{address} is not the coordinator of this bundle: its certificate does "
                        f"not match {bundle.authority}. {error}"
                    ) from None
                if _status(error) not in (401, 412):
                    if (cause := _cause(error)) != told:
                        report(f"Waiting for the coordinator at {address}: {cause}.")
                    told = cause
                elif (refusals := refusals + 1) == REFUSALS_BEFORE_LEAVING:
                    raise RunError(_why_refused(error)) from None
            time.sleep(1)


@contextmanager
def session(bundle: Bundle, client: FleetHttpClient) -> Iterator[Node]:
    """Be online, as a node of the SuperLink."""
    # A node that was killed counts as online for another minute, and cannot be activated.
    last = bundle.folder / "node-id"
    with suppress(FileNotFoundError, ValueError, httpx.HTTPStatusError):
        client.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=int(last.read_text())))
    activation = fleet_pb2.ActivateNodeRequest(
        public_key=public_key_to_bytes(bundle.key.public_key()),
        heartbeat_interval=HEARTBEAT_DEFAULT_INTERVAL,
    )
    node = Node(node_id=client.ActivateNode(activation).node_id)
    write_atomically(last, str(node.node_id).encode())
    beat = SendNodeHeartbeatRequest(node=node, heartbeat_interval=HEARTBEAT_DEFAULT_INTERVAL)
    try:
        with heartbeats(lambda: client.SendNodeHeartbeat(beat).success):
            yield node
    finally:
        with suppress(httpx.HTTPError):
            client.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=node.node_id))


def answer_next(client: FleetHttpClient, node: Node, site: Answerer) -> bool:
    """Answer the next instruction, and say whether there was one."""
    messages = client.PullMessages(fleet_pb2.PullMessagesRequest(node=node)).messages_list
    for message in messages:
        sealed = unwrap(message)
        answer = site.answer(sealed)
        if answer and not _push(client, node, message, answer):
            _push(client, node, message, site.apologise(sealed))
    return bool(messages)


def _answer_all(client: FleetHttpClient, node: Node, site: Answerer) -> NoReturn:
    last = time.monotonic()
    while True:
        if answer_next(client, node, site):
            last = time.monotonic()
        time.sleep(pause_after(time.monotonic() - last))


def _push(client: FleetHttpClient, node: Node, instruction: Message, sealed: bytes) -> bool:
    """Send a reply, unless it is too large."""
    run_id = instruction.metadata.run_id
    message, tree = wrap(sealed, run_id, node.node_id, SUPERLINK_NODE_ID, instruction)
    request = fleet_pb2.PushMessagesRequest(
        node=node, messages_list=[message], message_object_trees=[tree]
    )
    try:
        client.PushMessages(request)
    except httpx.HTTPStatusError as error:
        if _status(error) == 413:
            return False
        if _status(error) != 403:  # 403: the run has ended meanwhile
            raise
    return True


def _failed_verification(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def _status(error: httpx.HTTPError) -> int | None:
    return error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None


def _cause(error: httpx.HTTPError) -> str:
    if status := _status(error):
        return f"it answered {status} {httpx.codes.get_reason_phrase(status)}"
    return f"{type(error).__name__}, {str(error).rstrip('.') or 'with no further cause'}"


def _why_refused(error: httpx.HTTPError) -> str:
    if _status(error) == 401:
        return (
            "The coordinator refused this site's signature. Check this machine's clock: it must "
            "be less than 5 s ahead of the coordinator's, and less than 5 minutes behind."
        )
    return (
        "The coordinator refused this site: its key is not enrolled, or was in use from another "
        "folder within the last minute."
    )
