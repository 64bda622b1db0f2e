"""Logistic regression: z = w·x + b."""

from fairhold.models.linear import LinearModel


class Logistic(LinearModel):
    """The parameters are a weight for each feature, then the intercept."""

    def __init__(self, width: int, quantities: int = 0, columns: int = 1) -> None:
        self.width, self.quantities, self.columns = width, quantities, columns
        self.size = width + 1
