"""NumPy, pandas and Polars inputs as Polars tables. It needs neither pandas nor pyarrow."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from fairhold.errors import InputError


def as_frame(table: Any, stem: str) -> pl.DataFrame:
    """A table or one column of it. Columns with no name are `stem`, or `stem0`, `stem1`, ..."""
    if isinstance(table, pl.DataFrame):
        return table
    if isinstance(table, Mapping) or (hasattr(table, "columns") and hasattr(table, "items")):
        columns = list(table.items())
    elif hasattr(table, "name"):
        columns = [(table.name, table)]
    else:
        array = table if isinstance(table, np.ndarray) else np.array(table, object)
        if array.ndim not in (1, 2):
            raise InputError(f"Expected a column or a table for {stem}, not shape {array.shape}.")
        columns = [(None, each) for each in (array.T if array.ndim == 2 else [array])]
    numbered = len(columns) > 1 or stem == "x"
    names = [
        name if isinstance(name, str) and name else f"{stem}{index if numbered else ''}"
        for index, (name, _) in enumerate(columns)
    ]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two columns are named {twice[0]!r}. Rename one of them.")
    return pl.DataFrame(
        {name: _series(each) for name, (_, each) in zip(names, columns, strict=True)}
    )


def _series(column: Any) -> pl.Series:
    if isinstance(column, pl.Series):
        return column
    if getattr(getattr(column, "dtype", None), "storage", None) == "pyarrow":
        return pl.Series(pl.from_pandas(column))
    if hasattr(column, "factorize") and column.dtype.kind not in "iuf":
        return _from_pandas(column)
    if np.ma.isMaskedArray(column):
        hidden = np.flatnonzero(np.ma.getmaskarray(column))
        return _series(np.array(column.data)).scatter(hidden, None)
    values = np.asarray(column)
    if values.dtype.kind in "iufbMm":
        return pl.Series(values)
    # As text, mixed values are read by the same rules as a file's cells.
    return pl.Series(
        [None if value is None else str(value) for value in values.tolist()], dtype=pl.String
    )


def _from_pandas(column: Any) -> pl.Series:
    """Convert each distinct value once."""
    codes, distinct = column.factorize()
    values = _series(np.asarray(distinct)).extend_constant(None, 1)
    if column.dtype.name == "category":
        values = values.cast(pl.String).cast(pl.Categorical)
    return values.gather(np.where(codes < 0, len(distinct), codes))
