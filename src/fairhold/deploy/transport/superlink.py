"""Running the SuperLink and its proxy, with the roster's sites as its only nodes.

The SuperLink's state is in memory alone, so it writes no site's message to disk. Nothing depends
on it: the roster is enrolled again at each start, and a run resumes from its own checkpoint.
"""

import ctypes
import ipaddress
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import httpx
from flwr.proto.control_pb2 import ListNodesRequest, RegisterNodeRequest, UnregisterNodeRequest
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.primitives.asymmetric import public_key_to_bytes

from fairhold.deploy.coordinator.consortium import Consortium, join_address, split_address
from fairhold.deploy.transport.connection import connect
from fairhold.deploy.transport.locks import alone
from fairhold.deploy.transport.proxy import find_nginx, proxy_command
from fairhold.errors import InputError, RunError

Process = subprocess.Popen[bytes]

START_TIME = 120.0
_PR_SET_PDEATHSIG = 1


def serve(
    consortium: Consortium, listen: str | None, max_megabytes: int, report: Callable[[str], None]
) -> NoReturn:
    """Run until interrupted, following changes to the roster and reporting who is connected."""
    find_nginx()
    log = consortium.folder / "serve.log"
    host, port = split_address(listen) if listen else _default_listen(consortium.address)
    with (
        alone(consortium.folder / "serve.lock", "The coordinator is running"),
        ExitStack() as stack,
    ):
        consortium.link_port.unlink(missing_ok=True)
        stack.callback(consortium.link_port.unlink, missing_ok=True)
        link_port = free_port()
        link = stack.enter_context(_child(_superlink_command(consortium, link_port), log))
        control = connect(ControlHttpClient, f"127.0.0.1:{link_port}", consortium.authority)
        stack.enter_context(control)  # closed first, or the SuperLink would wait for it
        _await_port(link, "127.0.0.1", link_port, log)
        # Enrolled before the door opens, so that a returning site is never taken for a stranger.
        online = _follow_roster(consortium, control)
        listen = join_address(host, port)
        _require_free(host, port)
        command = proxy_command(consortium.folder, listen, link_port, max_megabytes)
        proxy = stack.enter_context(_child(command, log))
        _await_port(proxy, {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port, log)
        consortium.link_port.write_text(str(link_port))
        report(f"Listening on {listen}, for {len(consortium.roster())} enrolled sites.")
        while link.poll() is None and proxy.poll() is None:
            time.sleep(1)
            with suppress(httpx.TransportError):
                before, online = online, _follow_roster(consortium, control)
                for name in sorted(before ^ online):
                    report(f"{name} {'is connected' if name in online else 'has left'}.")
    raise RunError(f"The SuperLink or nginx stopped. The cause may be in {log}.")


def free_port() -> int:
    """A port of loopback that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _default_listen(address: str) -> tuple[str, int]:
    host, port = split_address(address)
    if host == "localhost":
        return "127.0.0.1", port
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return host, port
    return "::" if ":" in host else "0.0.0.0", port


def _require_free(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise InputError(f"Cannot listen on port {port} of {host}: {error.strerror}.") from None


def _superlink_command(consortium: Consortium, port: int) -> list[str]:
    folder = consortium.folder
    options = {
        "host": "127.0.0.1",
        "port": port,
        "ssl-ca-certfile": consortium.authority,
        "ssl-certfile": folder / "server.pem",
        "ssl-keyfile": folder / "server.key",
        "isolation": "process",  # so it executes no app that is submitted to it
        "superexec-auth-secret-file": consortium.link_secret,
    }
    start = "from flwr.superlink.cli import flower_superlink; flower_superlink()"
    flags = (f"--{name}={value}" for name, value in options.items())
    return [sys.executable, "-P", "-c", start, "--enable-supernode-auth", *flags]


def _follow_roster(consortium: Consortium, control: ControlHttpClient) -> set[str]:
    """Make the SuperLink's nodes those of the roster, and return the names of those online."""
    missing = {public_key_to_bytes(key): name for name, key in consortium.roster().items()}
    online = set()
    for node in control.ListNodes(ListNodesRequest()).nodes_info:
        if node.status == "unregistered":
            continue
        if (name := missing.pop(node.public_key, None)) is None:
            control.UnregisterNode(UnregisterNodeRequest(node_id=node.node_id))
        elif node.status == "online":
            online.add(name)
    for key in missing:
        # Flower never takes back a key that it has removed, until it is started again.
        with suppress(httpx.HTTPStatusError):
            control.RegisterNode(RegisterNodeRequest(public_key=key))
    return online


def _await_port(process: Process, host: str, port: int, log: Path) -> None:
    deadline = time.monotonic() + START_TIME
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((host, port), timeout=1):
            return
        time.sleep(0.05)
    raise RunError(f"The SuperLink or nginx did not start. The cause is in {log}.")


@contextmanager
def _child(command: list[str], log: Path) -> Iterator[Process]:
    """A process that ends with this one: on Linux, even if this one is killed."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            stdout=output,
            stderr=output,
            env=os.environ | {"FLWR_LOG_LEVEL": "ERROR", "FLWR_HOME": str(log.with_name("flower"))},
            preexec_fn=(lambda: libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)) if libc else None,
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
