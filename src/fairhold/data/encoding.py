"""Apply a schema to the clients' rows."""

import numpy as np

from fairhold.arrays import Ints
from fairhold.data.cohort import Cohort
from fairhold.data.sites import Sites
from fairhold.data.source import Source
from fairhold.errors import InputError
from fairhold.schema.classes import places_among
from fairhold.schema.definition import Schema
from fairhold.schema.encoding import features_of, strata_of
from fairhold.schema.features import Features
from fairhold.tables.spelling import column_key, quoted


def encode_sites(sites: Sites, schema: Schema) -> tuple[Cohort, Cohort]:
    """The clients' training rows and their held-out rows.

    A column that a site lacks is missing there, and so is a value of the wrong kind. A row of a
    class that the schema lacks is left out.
    """
    dropped = set(map(column_key, sites.settings.drop))
    if used := [name for name in schema.columns if column_key(name) in dropped]:
        raise InputError(f"The schema uses {quoted(used)}, which --drop leaves out.")
    if schema.multiclass != sites.settings.multiclass:
        # The labels would spill into other strata, where a small one could be counted.
        raise InputError("The schema and the run differ on whether each value is a class.")
    found = tuple(set(schema.missing) - set(sites.settings.missing))
    if sites.images:
        parts = [sites.images.features]
    else:
        parts = [features_of(source.columns.without(found), schema) for source in sites.sources]
    features = parts[0]
    if len(parts) > 1:
        dense = np.concatenate([part.dense for part in parts])
        features = Features(dense, np.concatenate([part.codes for part in parts]), schema.width)
    stratum = np.concatenate(
        [
            strata_of(s.membership, _labels(s, schema), schema, s.columns.origin)
            for s in sites.sources
        ]
    )
    # One sort serves both: a held-out row counts as a second set of clients'.
    clients = len(sites.names)
    owner = sites.client + clients * sites.held_out
    weighted = [source.weights for source in sites.sources if source.weights is not None]
    weights = np.concatenate(weighted) if weighted else None
    if len(kept := np.flatnonzero(stratum >= 0)) < len(stratum):
        features, owner, stratum = features.take(kept), owner[kept], stratum[kept]
        weights = None if weights is None else weights[kept]
    strata, classes = len(schema.strata), len(schema.classes)
    both = Cohort.gather(features, owner, stratum, sites.names * 2, strata, weights)

    def part(rows: slice, owners: slice) -> Cohort:
        features = Features(both.features.dense[rows], both.features.codes[rows], schema.width)
        weights = None if both.weights is None else both.weights[rows]
        return Cohort(features, both.counts[owners], sites.names, weights, classes)

    end = both.client_offsets[clients]
    return part(slice(end), slice(clients)), part(slice(end, None), slice(clients, None))


def _labels(source: Source, schema: Schema) -> Ints:
    if not schema.multiclass:
        return source.labels
    return places_among(source.classes, schema.classes).take(source.labels)
