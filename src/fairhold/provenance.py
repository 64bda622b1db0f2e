"""When, and with which software, a result was made."""

from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from platform import python_version

_version = cache(version)  # reading a package's metadata costs as much as a round


def versions() -> dict[str, str]:
    """Python's version, and those of the packages that the figures depend on."""
    packages = ("fairhold", "numpy", "numba", "polars")
    return {"python": python_version()} | {package: _version(package) for package in packages}


def today() -> str:
    """The day in UTC, as 2024-12-31."""
    return datetime.now(UTC).date().isoformat()
