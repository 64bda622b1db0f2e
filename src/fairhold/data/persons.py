"""Find the rows that belong to one person. Split apart, they would flatter the held-out figures."""

import hashlib
import re

import numpy as np
import polars as pl

from fairhold.arrays import Floats, Ints
from fairhold.schema.groups import Membership
from fairhold.settings import DataSettings
from fairhold.tables.cells import Cells, Columns
from fairhold.tables.codes import unpadded
from fairhold.tables.kinds import Kind, named_as_identifier
from fairhold.tables.spelling import column_key, counted

_PERSON_NAME = re.compile(
    r"(patient|person|subject|subj|participant|respondent|customer|member|student|employee"
    r"|applicant|user) ?(id|no|nr|nbr|num|number|code|key|name)?|[pu]id|usubjid"
)
_FEWEST = 20
"""Fewer values than this are sites or kinds, not persons."""
_MOST_ROWS_EACH = 200
_REPEATED = 0.02
"""The share of the rows that must be repeats before it is worth a note."""


def tie_rows(
    columns: Columns,
    features: list[tuple[Cells, Kind]],
    labels: Ints,
    membership: Membership,
    settings: DataSettings,
) -> tuple[Floats | None, Cells | None, list[str]]:
    """Each row's draw for the hold-out if rows are tied, the column that ties them, and a note.

    A draw depends on the seed and the person alone, so that sites agree on it without talking.
    """
    person = columns[settings.person] if settings.person else _identifier(columns, settings)
    if person:
        keys = person.distinct.keys
        draws = person.distinct.per_row(_draws(list(map(unpadded, keys)), settings.seed))
        note = (
            f"{person.name!r} repeats, so it is no feature, and the rows that share it stay on one "
            "side of the hold-out. If another column names the person, give it as --person."
        )
        return draws, person, [] if settings.person else [note]
    if not settings.holdout or (first := _copies(features, labels, membership)) is None:
        return None, None, []
    originals, copy_of = np.unique(first, return_inverse=True)
    draws = _draws(list(map(str, originals.tolist())), settings.seed)[copy_of]
    note = (
        f"{counted(len(first) - len(originals))} repeat others in full, so each stays on its "
        "original's side of the hold-out. If they are not meant to be there, remove them."
    )
    return draws, None, [note]


def _draws(keys: list[str], seed: int) -> Floats:
    hashes = b"".join(hashlib.sha256(f"{seed} {key}".encode()).digest()[:4] for key in keys)
    return np.where(list(map(bool, keys)), np.frombuffer(hashes, "<u4") / 2**32, np.nan)


def _identifier(columns: Columns, settings: DataSettings) -> Cells | None:
    """Of the identifiers that repeat, one that is named for a person, or else the finest."""
    roles = (settings.label, settings.client_column, *settings.sensitive, *settings.categorical)
    taken = {columns.get(name.partition("=")[0]) for name in roles if name}
    found = []
    for cells in columns:
        personal = bool(_PERSON_NAME.fullmatch(column_key(cells.name)))
        if (personal or named_as_identifier(cells.name)) and cells not in taken:
            values = cells.series.drop_nulls()
            rows, persons = len(values), values.n_unique()
            if max(_FEWEST, rows / _MOST_ROWS_EACH) <= persons <= (1 - _REPEATED) * rows:
                found.append((personal, persons, cells))
    return max(found, key=lambda each: each[:2])[2] if found else None


def _copies(
    features: list[tuple[Cells, Kind]], labels: Ints, membership: Membership
) -> Ints | None:
    """Each row's first occurrence, if rows were copied.

    Different people who happen to look alike often differ in the label, and copies never do.
    """
    rows = len(labels)
    table = pl.DataFrame([cells.series for cells, _ in features] or {"": labels})
    hashes = table.hash_rows().to_numpy() + membership.of_row.astype(np.uint64)
    if not features or pl.Series(hashes).n_unique() > (1 - _REPEATED) * rows:
        return None
    _, first, pattern = np.unique(hashes, return_index=True, return_inverse=True)
    original = first[pattern]
    by_chance = (1 - np.square(np.bincount(labels) / rows).sum()) * (rows - len(first))
    copied = by_chance >= 10 and 50 * (labels != labels[original]).sum() < by_chance
    return original if copied and len(first) >= max(_FEWEST, rows / _FEWEST) else None
