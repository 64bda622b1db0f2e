"""nginx in front of the SuperLink, passing only the calls that a site needs.

The SuperLink serves enrolment and the submission of runs on the same port as the sites' calls,
to anyone who reaches it. So it listens on loopback, and this is all that the network sees.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

from fairhold.errors import InputError

_CONFIGURATION = """\
# Written by `fairhold deploy serve`, each time it starts.
daemon off;
pid nginx.pid;
error_log stderr error;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    server_tokens off;
    # Nothing is buffered on disk, but nginx makes these folders all the same.
    client_body_temp_path nginx-temp;
    proxy_temp_path nginx-temp;
    fastcgi_temp_path nginx-temp;
    uwsgi_temp_path nginx-temp;
    scgi_temp_path nginx-temp;
    proxy_request_buffering off;
    proxy_buffering off;

    upstream superlink {{
        server 127.0.0.1:{link_port};
        keepalive 64;
        keepalive_timeout 3s;  # before the SuperLink would close the connection itself
    }}
    server {{
        listen {listen} ssl;
        ssl_certificate server.pem;
        ssl_certificate_key server.key;
        ssl_protocols TLSv1.3;
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        client_max_body_size 4k;

{locations}
        location / {{ return 403; }}
    }}
}}
"""
_SMALL_CALLS = ("activate-node", "deactivate-node", "send-node-heartbeat", "pull-messages")
OLDEST = (1, 19, 5)
"""The first nginx that can be told where its errors go before it reads its configuration."""


def find_nginx() -> str:
    """The program's path. Debian keeps it outside an ordinary user's PATH."""
    places = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    if found := shutil.which("nginx", path=places):
        _check_version(found)
        return found
    raise InputError(
        "The coordinator needs nginx, to keep sites away from Flower's control interface. Install "
        "it with `apt install nginx`, `dnf install nginx`, `brew install nginx` or "
        "`conda install -c conda-forge nginx`."
    )


def proxy_command(folder: Path, listen: str, link_port: int, max_megabytes: int) -> list[str]:
    """Write the configuration beside the certificates, and return the command that runs it."""
    limits = dict.fromkeys(_SMALL_CALLS, "")
    limits["push-messages"] = f" client_max_body_size {max_megabytes}m;"
    # The upstream path is spelt out, so no encoding of a request's path can lead anywhere else.
    locations = "\n".join(
        f"        location = /v1/fleet/{call} "
        f"{{ proxy_pass https://superlink/v1/fleet/{call};{limit} }}"
        for call, limit in limits.items()
    )
    text = _CONFIGURATION.format(listen=listen, link_port=link_port, locations=locations)
    (folder / "nginx.conf").write_text(text)
    return [find_nginx(), "-p", str(folder.resolve()), "-c", "nginx.conf", "-e", "stderr"]


def _check_version(program: str) -> None:
    banner = subprocess.run([program, "-v"], capture_output=True, text=True, check=False).stderr
    found = re.search(r"/(\d+)\.(\d+)\.(\d+)", banner)
    if found and tuple(map(int, found.groups())) < OLDEST:
        raise InputError(
            f"{program} is nginx {'.'.join(found.groups())}, and the coordinator needs "
            f"{'.'.join(map(str, OLDEST))} or later. Upgrade it, or put a newer one first in PATH."
        )
