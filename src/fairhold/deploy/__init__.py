"""A real federation: the coordinator on Flower's SuperLink, and each site as a SuperNode.

    coordinator -> runtime -> grid -> SuperLink <- proxy <- supernode <- site

Flower's client classes are not a stable interface, so its version is pinned.
"""

import os
from importlib.util import find_spec

from fairhold.errors import InputError

if not find_spec("flwr"):
    raise InputError("A deployment needs Flower: pip install 'fairhold[flower]'")

# Flower reads these when it is imported, and the SuperLink's process inherits them.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
    UV_OFFLINE="1",
)
