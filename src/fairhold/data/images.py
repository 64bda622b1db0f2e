"""Images as arrays. Their labels, groups and clients make a table, which is read like any other."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.lib.npyio import NpzFile

from fairhold.arrays import Array, Bools, generator
from fairhold.errors import InputError, unknown
from fairhold.schema.features import Features
from fairhold.schema.images import ImageFormat
from fairhold.settings import Settings

TEST = "test_"
_USUAL_CHANNELS = (1, 3, 4)  # grey, RGB and RGBA
_COLUMNS = {"labels": "label", "groups": "group", "clients": "client"}
_NAMES = [prefix + name for prefix in ("", TEST) for name in ("images", *_COLUMNS)]


@dataclass(frozen=True)
class Images:
    """The training images, then any test images, with a row of `table` for each."""

    format: ImageFormat
    features: Features
    table: pl.DataFrame
    is_test: Bools

    def check_privacy(self, settings: Settings) -> None:
        """Refuse what would hold out other rows than the test set, or read the classes freely."""
        if settings.privacy_epsilon:
            raise InputError("A privacy budget is for tables, not images.")
        if settings.protect and self.is_test.any():
            raise InputError("--protect chooses the held-out rows, so it takes no test images.")

    def complete(self, settings: Settings) -> Settings:
        """Fill in what the arrays' names imply."""
        if settings.schema:
            raise InputError("A declared schema is for tables, not images.")
        multiclass, classes = settings.positive is None, settings.classes
        if multiclass and not classes:  # under label skew, one client may hold all of a class
            classes = tuple(self.table["label"].unique().sort().cast(pl.String))
        column = "client" if "client" in self.table.columns else None
        return replace(
            settings,
            label=settings.label or "label",
            multiclass=settings.multiclass or multiclass,
            classes=classes,
            sensitive=settings.sensitive or ("group",) * ("group" in self.table.columns),
            client_column=column if settings.client_column is None else settings.client_column,
            holdout=float(self.is_test.mean()) or settings.holdout,
        )


def holds_images(data: str | Path) -> bool:
    """Whether a file is one of images, by its name."""
    return Path(data).suffix.lower() == ".npz"


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays of an .npz file. Nothing is unpickled."""
    try:
        with path.open("rb") as stream, NpzFile(stream, allow_pickle=False) as file:
            return dict(file)
    except (OSError, ValueError, EOFError, MemoryError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as an .npz file of arrays: {error}") from None


def read_images(path: Path) -> Array:
    """The images to predict."""
    if (images := read_arrays(path).get("images")) is None:
        raise InputError(f"{path} has no array 'images'.")
    return images


def gather_images(arrays: Mapping[str, Any], seed: int) -> Images:
    """Check and join the arrays. Test images that name no client are dealt out at random."""
    for name in sorted(arrays.keys() - _NAMES):
        raise unknown("array", name, _NAMES)
    prefixes = ("", TEST) if any(name.startswith(TEST) for name in arrays) else ("",)
    given = [name for name in _COLUMNS if name == "labels" or {name, TEST + name} & arrays.keys()]
    for name in (prefix + each for prefix in prefixes for each in ("images", *given)):
        if name not in arrays and name != f"{TEST}clients":
            raise InputError(f"The array {name!r} is missing.")
    form = ImageFormat.of(arrays["images"])
    channels, height, _ = form.shape
    if height in _USUAL_CHANNELS and channels > max(_USUAL_CHANNELS):
        raise InputError(
            f"Images of {form} would have {channels} channels. The channels come last, so for "
            "N × C × H × W pass images.transpose(0, 2, 3, 1)."
        )
    parts = [form.features(arrays[f"{prefix}images"]).dense for prefix in prefixes]
    sizes = list(map(len, parts))
    if not all(sizes):
        raise InputError("An array of images is empty.")
    if "clients" in given and len(parts) > 1 and f"{TEST}clients" not in arrays:
        clients = _column(arrays, "clients", sizes[0])
        arrays = {**arrays, f"{TEST}clients": generator(seed, "test").choice(clients, sizes[1])}
    table = pl.DataFrame(
        {
            _COLUMNS[name]: np.concatenate(
                [_column(arrays, p + name, size) for p, size in zip(prefixes, sizes, strict=True)]
            )
            for name in given
        }
    )
    dense = np.concatenate(parts) if len(parts) > 1 else parts[0]
    features = Features(dense, np.empty((len(dense), 0), np.int32), form.width)
    return Images(form, features, table, np.arange(len(dense)) >= sizes[0])


def _column(arrays: Mapping[str, Any], name: str, images: int) -> Array:
    values = np.asarray(arrays[name])
    if values.shape not in ((images,), (images, 1)):
        raise InputError(
            f"{name!r} needs one value for each of {images:,} images, and has the shape "
            f"{values.shape}."
        )
    values = values.ravel()
    if name.endswith("labels") and (values != values).any():
        raise InputError(f"{name!r} has a missing value. Leave that image out.")
    return values if values.dtype.kind in "buif" else values.astype(str)
