"""Flower's HTTP clients, set to trust only the federation's own authority."""

import os
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import httpx
from flwr.supercore.heartbeat import HeartbeatSender
from flwr.supercore.protobuf.client import ProtobufClient, ProtobufClientInterceptor
from flwr.supercore.retry import RetryInvoker, exponential

from fairhold.errors import InputError

Client = TypeVar("Client", bound=ProtobufClient)

TRIES = 5
_DROPPED = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)


def connect(
    kind: type[Client],
    address: str,
    authority: Path,
    interceptors: Sequence[ProtobufClientInterceptor] = (),
) -> Client:
    """A client of one of the SuperLink's interfaces. It repeats a call whose connection drops.

    That is safe: the SuperLink files a message once, and reports a reply lost with a connection.
    """
    try:
        trust = ssl.create_default_context(cafile=authority)
    except OSError:
        raise InputError(f"{authority} is missing, or is not a certificate.") from None
    # A site may need its organisation's HTTPS_PROXY, but loopback must never go through one.
    exempt = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if exempt != "*" and "127.0.0.1" not in exempt:
        os.environ["no_proxy"] = f"127.0.0.1,localhost,{exempt}"
    again = RetryInvoker(partial(exponential, 0.1), _DROPPED, TRIES, max_time=None)
    client = kind(
        f"https://{address}", interceptors=interceptors, verify=trust, retry_invoker=again
    )
    client._client.follow_redirects = False  # or a coordinator could aim a site at other hosts
    return client


@contextmanager
def heartbeats(send: Callable[[], bool]) -> Iterator[None]:
    """Keep telling the SuperLink, from a thread, that this node or run is alive."""

    def beat() -> bool:
        with suppress(httpx.HTTPError):
            return send()
        return False

    sender = HeartbeatSender(beat)
    sender.start()
    try:
        yield
    finally:
        sender.stop()


def pause_after(idle: float) -> float:
    """Seconds until the next poll: short while messages flow, and up to 1 when none do."""
    return min(max(idle / 4, 0.04), 1.0)
