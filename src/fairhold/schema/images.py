"""How images become features: every pixel is one, and all share one scale."""

from math import prod
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from msgspec import Meta

from fairhold.arrays import Array
from fairhold.errors import InputError
from fairhold.schema.features import Features

Side = Annotated[int, Meta(ge=1)]


class ImageFormat(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The images that a model takes. The features are in torch's order: C, H, W."""

    shape: tuple[Side, Side, Side]
    """Channels, height and width."""
    divisor: Annotated[float, Meta(ge=1)] = 1.0
    """255 for a model that was trained on bytes."""

    @classmethod
    def of(cls, images: Any) -> Self:
        """The format of these training images."""
        pixels = _channels_first(images)
        return cls(pixels.shape[1:], 255.0 if pixels.dtype == np.uint8 else 1.0)

    @property
    def width(self) -> int:
        """The number of features."""
        return prod(self.shape)

    def __str__(self) -> str:
        channels, height, width = self.shape
        return " × ".join(map(str, (height, width, channels)[: 2 + (channels > 1)]))

    def features(self, images: Any) -> Features:
        """A row for each of N × H × W [× C] images."""
        pixels, given = _channels_first(images), self.of(images)
        if given.shape != self.shape:
            raise InputError(f"The images must be {self}, and these are {given}.")
        if given.divisor != self.divisor:
            raise InputError(
                f"These images are {pixels.dtype}, and those of training are "
                f"{'not ' * (self.divisor == 1)}uint8. Only uint8 is divided by 255, so give "
                "them the type and the scale of the training images."
            )
        with np.errstate(over="ignore"):
            dense = np.divide(pixels, self.divisor, dtype=np.float32, order="C")
        dense = dense.reshape(len(dense), self.width)
        if pixels.dtype.kind == "f" and not (finite := np.isfinite(dense).all(axis=1)).all():
            raise InputError(
                f"The image at index {finite.argmin()} has a pixel that is not finite."
            )
        return Features(dense, np.empty((len(dense), 0), np.int32), self.width)


def _channels_first(images: Any) -> Array:
    pixels = np.asarray(images)
    if pixels.ndim not in (3, 4) or 0 in pixels.shape[1:] or pixels.dtype.kind not in "buif":
        raise InputError(
            "Images must be an array of numbers, N × H × W or N × H × W × C. "
            f"These have the shape {pixels.shape} and the type {pixels.dtype}."
        )
    return pixels[:, None] if pixels.ndim == 3 else np.moveaxis(pixels, 3, 1)
