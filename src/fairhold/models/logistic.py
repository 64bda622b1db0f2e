"""Logistic regression: z = w·x + b."""

from collections.abc import Sequence

import numpy as np

from fairhold.models.linear import LinearModel


class Logistic(LinearModel):
    """The parameters are a weight for each feature, then the intercept."""

    def __init__(self, width: int, quantities: int = 0, slots: Sequence[int] = ()) -> None:
        self.width, self.quantities, self.slots = width, quantities, np.array(slots, int)
        self.columns = max(quantities + len(slots), 1)
        self.size = width + 1
