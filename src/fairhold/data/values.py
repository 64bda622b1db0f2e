"""How each client codes the label and the sensitive columns."""

import numpy as np

from fairhold.arrays import Bools, Ints
from fairhold.data.source import Source
from fairhold.schema.groups import parse_spec
from fairhold.schema.summary import most_values
from fairhold.settings import MIN_ROWS, DataSettings
from fairhold.tables.cells import Cells
from fairhold.tables.limits import MAX_NAME
from fairhold.tables.selection import as_range


def common_values(
    source: Source, client: Ints, held_out: Bools, settings: DataSettings, min_rows: int = MIN_ROWS
) -> list[list[dict[str, float]]]:
    """For each of a table's clients, `Summary.values`. A column cut by a range names nothing."""
    client = client - client.min()
    clients = int(client.max()) + 1
    roles = [(settings.label or "", settings.positive), *map(parse_spec, settings.sensitive)]
    most = most_values(settings)
    columns: list[list[dict[str, float]]] = [
        [{}] * clients
        if as_range(selection or "")
        else _shares(source.columns[name], client, ~held_out, clients, min_rows, limit)
        for (name, selection), limit in zip(roles, most, strict=True)
    ]
    return [list(each) for each in zip(*columns, strict=True)]


def _shares(
    cells: Cells, client: Ints, training: Bools, clients: int, min_rows: int, most: int
) -> list[dict[str, float]]:
    distinct = cells.distinct
    keys = [key for key, text in distinct.values.items() if len(text) <= MAX_NAME]
    keys = sorted(keys[: 8 * most])
    place, width = {key: index for index, key in enumerate(keys)}, len(keys) + 1
    value = distinct.per_row(np.array([place.get(key, len(keys)) for key in distinct.keys]))
    cell = (client.astype(np.intp) * width + value)[training]
    counts = np.bincount(cell, minlength=clients * width).reshape(clients, width)
    # One digit, so that the shares do not give away the rows that are not named.
    return [
        {
            distinct.values[keys[index]]: float(f"{rows[index] / rows.sum():.1g}")
            for index in np.argsort(-rows[:-1], kind="stable")[:most]
            if rows[index] >= min_rows
        }
        for rows in counts
    ]
