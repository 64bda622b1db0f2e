"""What is asked of an objective. Each is a module."""

from typing import Protocol

from fairhold.arrays import Array, Bools, Floats
from fairhold.objectives import binary, softmax
from fairhold.objectives.strata import BINARY


class Objective(Protocol):
    """A loss and a decision. Logits are one for each row, or else classes × rows."""

    REACH: float
    """The greatest length of a row's residuals."""

    def losses(self, logits: Floats, labels: Floats) -> Floats:
        """Each row's loss."""

    def residuals(self, logits: Floats, labels: Floats) -> Floats:
        """The loss's derivative in each logit."""

    def predict(self, logits: Floats) -> Array:
        """Each row's class, by its index."""

    def decide(self, logits: Floats) -> Bools:
        """For each logit, whether its class is the row's answer."""

    def smooth_decision(self, logits: Floats, temperature: float) -> tuple[Floats, Floats]:
        """A smooth `decide`, and each of its answers' derivatives in the logits."""


def objective_of(classes: int) -> Objective:
    """The objective for so many classes."""
    if classes == BINARY:
        return binary
    return softmax
