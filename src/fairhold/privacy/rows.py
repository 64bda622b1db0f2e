"""Reading a table so that what becomes of one row does not depend on any other."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import polars as pl

from fairhold.arrays import Floats
from fairhold.data.cohort import Cohort
from fairhold.data.encoding import encode_sites
from fairhold.data.sites import Sites
from fairhold.data.source import Source, candidate_columns
from fairhold.schema.definition import Schema
from fairhold.settings import DataSettings
from fairhold.tables.cells import Cells, Columns
from fairhold.tables.kinds import named_as_identifier


def offer_by_name(sites: Sites, allowed: Sequence[str] | None = None) -> Sites:
    """Offer columns as features by their names alone, with no kind: both came from the values."""
    sources = tuple(_by_name(source, sites.settings, allowed) for source in sites.sources)
    return replace(sites, sources=sources)


def iso_days(cells: Cells) -> Floats:
    """Days since 1970 where a cell reads as 2024-12-31. The order in 01/02/2024 needs others."""
    text = cells.series.cast(pl.String).str.extract(r"^\s*(\d{4}-\d\d-\d\d)(?:$|[T ])")
    return text.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64).to_numpy()


def encode_privately(sites: Sites, schema: Schema) -> tuple[Cohort, Cohort]:
    """The training and held-out rows. No schema can make this fail because of one of them.

    A row whose group the schema lacks is in no group, or is left out if there is no such stratum.
    """
    no_group = (None,) * len(schema.sensitive)
    lenient = msgspec.structs.replace(
        schema,
        combinations=(*schema.combinations, *[no_group] * (no_group not in schema.combinations)),
        overflow=True,
        quantities=tuple(msgspec.structs.replace(each, date=False) for each in schema.quantities),
    )
    sources = tuple(_with_days(source, schema) for source in sites.sources)
    training, held_out = encode_sites(replace(sites, sources=sources), lenient)
    return _first_strata(training, len(schema.strata)), _first_strata(held_out, len(schema.strata))


def _by_name(source: Source, settings: DataSettings, allowed: Sequence[str] | None) -> Source:
    usable = {cells for cells, _ in source.features}
    coded = {source.columns.get(name) for name in settings.categorical}
    offered = [
        cells
        for cells in candidate_columns(source.columns, settings)
        if cells in coded or not named_as_identifier(cells.name)
        if allowed is None or cells in map(source.columns.get, allowed)
    ]
    for cells in offered:
        if cells.numeric and cells not in usable and cells.series.null_count() < len(source):
            raise cells.error(
                "looks like a numbering of the rows, or a copy of a sensitive column. A private "
                "run cannot leave a column out for its values, so leave it out with --drop, or "
                "with drop in the site's policy."
            )
    return replace(source, features=[(cells, "category") for cells in offered])


def _with_days(source: Source, schema: Schema) -> Source:
    columns = source.columns
    dated = {columns.get(each.name) for each in schema.quantities if each.date}
    days = [pl.Series(cells.name, iso_days(cells)) for cells in dated if cells]
    if not days:
        return source
    return replace(source, columns=Columns(columns.frame.with_columns(days), columns.origin))


def _first_strata(cohort: Cohort, strata: int) -> Cohort:
    (rows,) = (cohort.stratum < strata).nonzero()
    counts = cohort.counts[:, :strata].copy()
    return Cohort(cohort.features.take(rows), counts, cohort.names, classes=cohort.classes)
