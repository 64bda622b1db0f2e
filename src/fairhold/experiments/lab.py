"""Data as the lab of Touat and Bouchenak prepares it, in its public code (FL-Bias/ASTRAL)."""

from dataclasses import replace

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairhold.arrays import generator
from fairhold.data.cohort import Cohort
from fairhold.data.datasets import read_data, with_defaults
from fairhold.data.sites import Sites, sites_from_frame
from fairhold.schema.definition import Schema
from fairhold.schema.features import Features
from fairhold.schema.summary import Summary
from fairhold.settings import Settings
from fairhold.simulation import Split

ROWS = {
    "Female": (80, 4458, 2067, 3534, 925, 430, 1081, 0, 0, 0),
    "Male": (2371, 417, 1484, 829, 1993, 2215, 31, 998, 782, 1454),
}
"""Each client's rows in the lab's split, which is one draw of Dirichlet 1 on sex alone."""


def lab_sites(settings: Settings) -> Sites:
    """Ten clients with the lab's counts, and with sex, race and age as 0/1 features."""
    settings = with_defaults(settings)
    adult, random = read_data("adult", settings)[1], generator(settings.seed, "split")
    parts = []
    for sex, counts in ROWS.items():
        rows = adult.filter(sex=sex)
        drawn = rows[random.permutation(rows.height)[: sum(counts)]]
        parts.append(drawn.with_columns(client=np.repeat(np.arange(len(counts)) + 1, counts)))
    frame = pl.concat(parts).with_columns(
        male=(pl.col("sex") == "Male").cast(int),
        white=(pl.col("race") == "White").cast(int),
        aged_30_to_60=pl.col("age").is_between(30, 60).cast(int),
    )
    drop = (*settings.drop, "sex", "race", "age")
    # A column that restates the sensitive one is a feature only if it is named.
    kept = (*settings.categorical, "male", "aged_30_to_60")
    settings = msgspec.structs.replace(
        settings, client_column="client", drop=drop, categorical=kept
    )
    return sites_from_frame(frame, settings)


class OwnScales(Split):
    """Each client standardises every column by its own rows, the one-hot ones included."""

    def encode(self, summaries: list[Summary], tolerate: int) -> tuple[Schema, Cohort, Cohort]:
        schema, training, held_out = super().encode(summaries, tolerate)
        seen, unseen = training.features.matrix(), held_out.features.matrix()
        own = np.split(seen, training.client_offsets[1:-1])
        for rows, others in zip(own, np.split(unseen, held_out.client_offsets[1:-1]), strict=True):
            centre, scale = rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)
            for part in (rows, others):
                part -= centre
                part /= np.where(scale > 0, scale, 1)
        return schema, _with_matrix(training, seen), _with_matrix(held_out, unseen)


def _with_matrix(cohort: Cohort, matrix: NDArray[np.float32]) -> Cohort:
    no_codes = np.empty((len(matrix), 0), np.int32)
    return replace(cohort, features=Features(matrix, no_codes, matrix.shape[1]))
