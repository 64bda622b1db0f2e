"""Gaussian noise from a site's own entropy."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Array, Floats

STEPS_IN_A_DEVIATION = 256


@dataclass(frozen=True)
class Gaussian:
    """By default from the operating system, so that no seed or checkpoint can repeat it."""

    entropy: Callable[[int], bytes] = os.urandom

    @classmethod
    def keyed(cls, secret: bytes, subject: bytes) -> "Gaussian":
        """The one draw for this subject, which nobody without the secret can predict."""
        return cls(hashlib.shake_256(secret + subject).digest)

    def add(self, values: Array, deviation: float) -> Floats:
        """The values with noise, on a grid, since the last bits of a float can give away a sum."""
        radius, angle = self._uniform(2 * values.size).reshape(2, *values.shape)
        normal = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)  # Box and Muller
        step = deviation / STEPS_IN_A_DEVIATION
        return np.asarray(np.rint(values / step + STEPS_IN_A_DEVIATION * normal) * step)

    def count(self, counts: Array, deviation: float) -> Floats:
        """Counts with noise, as whole numbers that are not negative."""
        return np.asarray(np.maximum(np.rint(self.add(counts, deviation)), 0) + 0.0)

    def _uniform(self, size: int) -> Floats:
        return (np.frombuffer(self.entropy(8 * size), np.uint64) >> np.uint64(11)) / 2.0**53
