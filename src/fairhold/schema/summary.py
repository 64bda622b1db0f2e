"""What a client tells the server about its table, so that all can agree on one encoding."""

import msgspec

from fairhold.schema.groups import Combination
from fairhold.settings import DataSettings
from fairhold.tables.kinds import Kind
from fairhold.tables.limits import MAX_CLASSES

MAX_VALUES = 32
"""How many values of the label, or of a sensitive column, a summary names."""


def most_values(settings: DataSettings) -> list[int]:
    """The limit on each list of `Summary.values`. Every class has room."""
    label = MAX_CLASSES if settings.multiclass else MAX_VALUES
    return [label, *[MAX_VALUES] * len(settings.sensitive)]


class ColumnSummary(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One feature column, on a client's training rows."""

    name: str
    kind: Kind
    present: int = 0
    """Rows that have a number or a date."""
    mean: float | None = None
    deviation: float | None = None
    """Both are withheld where they would rest on too few rows, and rounded otherwise."""
    categories: dict[str, int] = {}
    """The rows of each category that is common enough to name."""
    codes: tuple[float, ...] = ()
    """Numbers such as 9999 that seem to stand for a missing value, and were counted as such."""


class Summary(msgspec.Struct, frozen=True):
    """One client's description of its columns, groups and labels."""

    rows: int
    """Its training rows."""
    columns: list[ColumnSummary]
    combinations: list[Combination]
    """The combinations of groups that it holds, the commonest first."""
    label: str
    classes: tuple[str | None, ...]
    """Its names for the negative and the positive class, where it has them. With `multiclass`,
    its classes that are common enough to name, and then `None` if it may have others."""
    client: str = ""
    """Its name. A client that was dealt its rows at random has none, and is not compared."""
    values: list[dict[str, float]] = []
    """For the label and then each SPEC, the column's common values and their rough shares."""
