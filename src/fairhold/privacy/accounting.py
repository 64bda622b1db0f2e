"""What releases cost, in units that add up, and the ε that this comes to.

A release with sensitivity Δ and Gaussian noise σ costs (Δ/σ)². Any number of them, each chosen
after seeing the last, are together one Gaussian mechanism whose cost is their sum.
"""

from dataclasses import dataclass
from decimal import ROUND_DOWN, Context
from functools import cache
from typing import Any

from fairhold.errors import InputError

NAMES_SHARE = 0.1
"""The part of δ that is set aside for naming a value which a single row holds."""


@dataclass(frozen=True)
class Spending:
    """An amount of privacy."""

    cost: float = 0.0
    slip: float = 0.0
    """The chance that a value which one row holds has passed a threshold."""

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(self.cost + other.cost, self.slip + other.slip)

    def covers(self, other: "Spending") -> bool:
        """Whether the other is no larger, but for rounding."""
        return other.cost <= self.cost * (1 + 1e-12) and other.slip <= self.slip * (1 + 1e-12)

    def epsilon(self, delta: float) -> float:
        """The ε of this much, at the δ of the budget that it is drawn from."""
        if not self.cost:
            return 0.0
        return float(_library().get_epsilon_gaussian(self.cost**-0.5, (1 - NAMES_SHARE) * delta))

    def affords(self, delta: float) -> float:
        """The largest ε of three digits that this much pays for."""
        return float(Context(3, ROUND_DOWN).create_decimal(f"{self.epsilon(delta):.9g}"))


@cache
def budget(epsilon: float, delta: float) -> Spending:
    """The most that is (ε, δ)-differentially private."""
    deviation = _library().get_sigma_gaussian(epsilon, (1 - NAMES_SHARE) * delta)
    return Spending(deviation**-2, NAMES_SHARE * delta)


def _library() -> Any:
    try:
        import dp_accounting
    except ImportError:
        raise InputError("Differential privacy needs: pip install 'fairhold[privacy]'") from None
    return dp_accounting
