"""Rows that the coordinator holds and trusts."""

from pathlib import Path

import numpy as np

from fairhold.arrays import Ints
from fairhold.data.cohort import Cohort
from fairhold.data.source import read_weights
from fairhold.schema.definition import Schema
from fairhold.schema.encoding import checked_features, checked_labels, strata_of
from fairhold.schema.groups import read_membership
from fairhold.tables.files import read_table


def read_reference(
    path: str | Path, schema: Schema, encoding: str = "utf-8", weight: str | None = None
) -> tuple[Cohort, bool]:
    """The rows as a cohort of one client, and whether they are labelled.

    Without labels, every row is in its combination's stratum of label 0. With them, a row that has
    none is left out. The rows are weighted if the table has the column `weight`.
    """
    columns = schema.read(read_table(path, encoding), Path(path).name)
    labels: Ints = np.zeros(columns.frame.height, np.int8)
    label = columns.get(schema.label)
    labelled = label is not None and bool(label.distinct.values)
    if labelled:
        labels = checked_labels(columns[schema.label], schema)
    membership = read_membership(columns, schema.sensitive)
    stratum = strata_of(membership, labels, schema, columns.origin)
    rows = np.flatnonzero(stratum >= 0)
    features = checked_features(columns, schema).take(rows)
    weights = read_weights(columns[weight])[rows] if weight and columns.get(weight) else None
    client, strata = np.zeros_like(rows), len(schema.strata)
    names, classes = ("reference",), len(schema.classes)
    return Cohort.gather(features, client, stratum[rows], names, strata, weights, classes), labelled
