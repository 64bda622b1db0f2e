"""One process of each kind to a folder."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from fairhold.errors import InputError


def alone(path: Path, what: str) -> AbstractContextManager[object]:
    """Take a lock that ends with the process, however that ends, or say `what` holds it."""
    try:
        return FileLock(path).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{what} in {path.parent} already.") from None
