"""What a result depends on, as digests: a stored run is reused only if none of it changed."""

import hashlib
import sys
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

import msgspec

from fairhold.data.datasets import DATASETS
from fairhold.experiments.job import Job

_PACKAGE = Path(__file__).parents[1]
_NO_PART_IN_A_RUN = ("cli", "report", "experiments", "deploy")


def tables_digest(job: Job) -> str:
    """Of the files that the job's clients are loaded from."""
    settings = job.settings
    data = (DATASETS[name].find() if name in DATASETS else name for name in settings.data)
    return _digest_files([*data, settings.schema])


def job_digest(job: Job) -> str:
    """Of the job's settings, its files, the user's code that it names and fairhold's own."""
    settings = job.settings
    names = "+".join([settings.method, settings.attack or "", settings.model]).split("+")
    files = [
        settings.population,
        settings.reference,
        *(_source(name) for name in names if ":" in name),
    ]
    parts = [job, tables_digest(job), _digest_files(files), _own_code()]
    return hashlib.sha256(msgspec.msgpack.encode(parts, order="sorted")).hexdigest()[:32]


def _source(name: str) -> str | None:
    """The file behind `file.py:name`, or behind `package:name`, which checking has imported."""
    place = name.rpartition(":")[0]
    return place if place.endswith(".py") else getattr(sys.modules.get(place), "__file__", None)


@cache
def _own_code() -> str:
    """The version alone would miss a change to a checkout, which is where methods are tried."""
    files = sorted(
        file
        for file in _PACKAGE.rglob("*.py")
        if not file.relative_to(_PACKAGE).as_posix().startswith(_NO_PART_IN_A_RUN)
    )
    loaders = (
        Path(__file__).with_name(name) for name in ("job.py", "setups.py", "lab.py", "reference.py")
    )
    return _digest_files([*files, *loaders])


def _digest_files(files: Iterable[str | Path | None]) -> str:
    digest = hashlib.sha256()
    for path in map(Path, filter(None, files)):
        if path.is_file():
            status = path.stat()
            digest.update(_digest_file(path, status.st_size, status.st_mtime_ns))
    return digest.hexdigest()


@lru_cache(maxsize=8192)
def _digest_file(path: Path, size: int, modified: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
