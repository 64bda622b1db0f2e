"""The clients of a federation with their rows, before any encoding."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from fairhold.arrays import Bools, Ints, generator
from fairhold.data.consistency import check_federation, check_named_columns
from fairhold.data.datasets import DATASETS, read_data, with_defaults
from fairhold.data.images import Images, gather_images, holds_images, read_arrays
from fairhold.data.partition import dirichlet_split, hold_out
from fairhold.data.source import Source, examine
from fairhold.data.values import common_values
from fairhold.errors import InputError
from fairhold.schema.comparison import refuse_initials
from fairhold.schema.differences import refuse_plain_slips
from fairhold.settings import MAX_CLIENTS, MIN_ROWS, Settings
from fairhold.tables.cells import Cells
from fairhold.tables.files import stem
from fairhold.tables.spelling import counted, fold, natural


@dataclass(frozen=True)
class Sites:
    """The labelled rows of one or more tables, end to end, and who holds each."""

    names: tuple[str, ...]
    sources: tuple[Source, ...]
    client: Ints
    """Each row's index in `names`."""
    held_out: Bools
    notes: tuple[str, ...]
    """What was left out or looks wrong. These may quote the rows, so they stay at the site."""
    hashes: dict[str, str]
    """The SHA-256 of each file, by its name."""
    settings: Settings
    """With the data set's defaults filled in, and the label spelt as in the table."""
    own_rows: bool = False
    """Whether the clients hold their own rows, and not a random deal of one table's."""
    images: Images | None = None
    """Each row's pixels, if they are its features."""

    @cached_property
    def table(self) -> pl.DataFrame:
        """Every row, as it was read."""
        return pl.concat([each.columns.frame for each in self.sources], how="diagonal_relaxed")

    def parts(self) -> Iterator[tuple[Source, slice]]:
        """Each source, with its place among all the rows."""
        start = 0
        for source in self.sources:
            yield source, slice(start, start + len(source))
            start += len(source)


def load_sites(settings: Settings) -> Sites:
    """Read `settings.data`: a built-in data set or a table to split, or a table for each client."""
    if not settings.data:
        raise InputError(f"Name a table, one for each client, or one of {', '.join(DATASETS)}.")
    if any(map(holds_images, settings.data)):
        if len(settings.data) > 1:
            raise InputError(
                "Images come in one .npz file, whose array 'clients' names the clients."
            )
        path = Path(settings.data[0]).expanduser()
        sites = sites_from_images(read_arrays(path), settings, path.name)
        return replace(sites, hashes=file_hashes([path]))
    settings = with_defaults(settings)
    if len(settings.data) == 1:
        path, frame = read_data(settings.data[0], settings)
        return replace(sites_from_frame(frame, settings, path.name), hashes=file_hashes([path]))
    _check_clients(len(settings.data))
    files: dict[str, str] = {}
    for data in settings.data:
        if (name := stem(Path(data))) in files:
            raise InputError(
                f"{files[name]} and {data} would both be the client {name!r}. "
                "A client is named after its file, so rename one."
            )
        files[name] = data
    sites = _from_files(dict(sorted(files.items())), settings)
    check_named_columns(sites.sources, settings)
    check_federation(sites.sources, settings)
    return sites


def load_site(path: str | Path, name: str, settings: Settings) -> Sites:
    """One site's own table, with the very split that a simulation of all the files gives it."""
    sites = _from_files({name: str(path)}, with_defaults(settings))
    check_named_columns(sites.sources, settings, partial=True)
    return sites


def sites_from_frame(frame: pl.DataFrame, settings: Settings, origin: str = "the table") -> Sites:
    """Split one table by its client column, or else by a Dirichlet draw on strata."""
    settings = with_defaults(settings)
    source = examine(frame, origin, settings)
    check_named_columns([source], settings)
    check_federation([source], settings)
    if settings.client_column:
        names, client = natural_clients(source.columns[settings.client_column])
    else:
        names, client = _dirichlet_clients(source, settings)
    return _assemble(
        names, [source], client, source.notes, {}, settings, bool(settings.client_column)
    )


def sites_from_images(
    arrays: Mapping[str, Any], settings: Settings, origin: str = "the arrays"
) -> Sites:
    """Split `images` with their `labels`, and any `groups` and `clients`, as a table would be.

    Arrays with `test_` before those names are the held-out rows.
    """
    images = gather_images(arrays, settings.seed)
    sites = replace(
        sites_from_frame(images.table, images.complete(settings), origin), images=images
    )
    if len(sites.client) < len(images.table):
        raise InputError("Some images have no label. Leave them out.")
    if not images.is_test.any():
        return sites
    if not (held := np.bincount(sites.client[~images.is_test], minlength=len(sites.names))).all():
        raise InputError(f"The client {sites.names[held.argmin()]!r} has only test images.")
    return replace(sites, held_out=images.is_test)


def _from_files(files: dict[str, str], settings: Settings) -> Sites:
    paths, sources = [], []
    for data in files.values():
        path, frame = read_data(data, settings)
        paths.append(path)
        sources.append(examine(frame, path.name, settings))
    client = np.repeat(np.arange(len(files), dtype=np.int32), [len(each) for each in sources])
    noted: dict[str, list[str]] = {}
    for name, source in zip(files, sources, strict=True):
        for note in source.notes:
            noted.setdefault(note, []).append(name)
    notes = [
        note if len(names) == len(files) else f"{', '.join(names)}: {note}"
        for note, names in noted.items()
    ]
    return _assemble(tuple(files), sources, client, notes, file_hashes(paths), settings)


def _assemble(
    names: tuple[str, ...],
    sources: Sequence[Source],
    client: Ints,
    notes: Sequence[str],
    hashes: dict[str, str],
    settings: Settings,
    own_rows: bool = True,
) -> Sites:
    draws = None
    if any(each.draws is not None for each in sources):
        draws = np.concatenate(
            [np.full(len(s), np.nan) if s.draws is None else s.draws for s in sources]
        )
    held_out = hold_out(client, names, settings.holdout, settings.seed, draws)
    label = sources[0].columns[settings.label or ""].name
    settings = msgspec.structs.replace(settings, label=label)
    sites = Sites(names, tuple(sources), client, held_out, tuple(notes), hashes, settings, own_rows)
    if len(names) > 1 and own_rows:
        held = (
            common_values(s, client[rows], held_out[rows], settings) for s, rows in sites.parts()
        )
        rows = np.bincount(client[~held_out]).tolist()
        refuse_plain_slips(names, rows, list(chain.from_iterable(held)), settings)
    for source in sources:
        refuse_initials(source.columns, settings)
    return sites


def natural_clients(cells: Cells) -> tuple[tuple[str, ...], Ints]:
    """The clients that a column names, in order, and each row's index among them."""
    distinct = cells.distinct
    # Only an empty cell is missing here: a site may well be called NA.
    keys = [fold(text) for text in distinct.texts]
    if unnamed := int(distinct.counts[[not key for key in keys]].sum()):
        raise cells.error(f"names no client in {counted(unnamed)}. Fill them in or remove them.")
    spelling = dict(zip(keys, distinct.texts, strict=True)) | distinct.values
    _check_clients(len(spelling))
    place = {key: index for index, key in enumerate(sorted(spelling, key=natural))}
    client = distinct.per_row(np.array([place[key] for key in keys], np.int32))
    return tuple(spelling[key] for key in place), client


def _dirichlet_clients(source: Source, settings: Settings) -> tuple[tuple[str, ...], Ints]:
    clients = settings.clients
    # Where the table is large enough, every client gets enough rows to report on.
    at_least = max(2, min(2 * MIN_ROWS, len(source) // (2 * clients)))
    random = generator(settings.seed, "split")
    client = dirichlet_split(source.stratum, clients, settings.alpha, random, at_least)
    digits = len(str(clients))
    return tuple(f"client-{number:0{digits}}" for number in range(1, clients + 1)), client


def _check_clients(clients: int) -> None:
    if clients > MAX_CLIENTS:
        raise InputError(f"There are {clients:,} clients, and the limit is {MAX_CLIENTS:,}.")


def file_hashes(paths: Sequence[Path]) -> dict[str, str]:
    """The SHA-256 of each file, by its name."""
    hashes = {}
    for path in paths:
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
