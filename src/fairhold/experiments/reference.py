"""Reference rows for a simulated coordinator, which no client trains or is scored on."""

from dataclasses import replace

import numpy as np

from fairhold.arrays import Bools, generator
from fairhold.data.cohort import Cohort
from fairhold.data.encoding import encode_sites
from fairhold.data.sites import Sites
from fairhold.errors import InputError
from fairhold.schema.definition import Schema
from fairhold.schema.summary import Summary
from fairhold.simulation import Split


class WithReference(Split):
    """Some honest training rows go to the coordinator, without their labels.

    The held-out rows stay as they are, so the run is scored as those without a reference are.
    """

    def __init__(self, sites: Sites, honest: Bools, rows: int) -> None:
        super().__init__(sites)
        candidates = np.flatnonzero(honest[sites.client] & ~sites.held_out)
        if 3 * rows > len(candidates):
            raise InputError(
                f"{rows:,} reference rows are over a third of the honest clients' "
                f"{len(candidates):,} training rows."
            )
        taken = np.zeros(len(sites.client), bool)
        taken[generator(sites.settings.seed, "reference").permutation(candidates)[:rows]] = True
        self.reference = sites.table.filter(taken).drop(sites.settings.label or "")
        self._without = replace(sites, held_out=sites.held_out | taken)
        self._training: tuple[Schema, Cohort] | None = None

    def encode(self, summaries: list[Summary], tolerate: int) -> tuple[Schema, Cohort, Cohort]:
        schema, _, held_out = super().encode(summaries, tolerate)
        if self._training is None or self._training[0] is not schema:
            self._training = schema, encode_sites(self._without, schema)[0]
        return *self._training, held_out
