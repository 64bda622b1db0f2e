"""What a site keeps of a finished run: the model, and how it treats the site's own rows."""

from pathlib import Path

import polars as pl

from fairhold.auditing.local import audit
from fairhold.data.sites import Sites
from fairhold.deploy.protocol import Delivery
from fairhold.deploy.site.table import withheld_columns
from fairhold.errors import InputError
from fairhold.models import MODELS
from fairhold.outputs import REPORT_FILE
from fairhold.result import TARGET_SETTINGS
from fairhold.schema.classes import places_among
from fairhold.schema.definition import Schema
from fairhold.settings import Settings
from fairhold.storage import write_atomically
from fairhold.tables.cells import Columns
from fairhold.trained import MODEL_FILE, TrainedModel


def load_model(path: Path, settings: Settings) -> TrainedModel:
    """A model from the coordinator. The policy has allowed any module that the settings name."""
    return TrainedModel.load(path, module=None if settings.model in MODELS else settings.model)


def with_known_classes(columns: Columns, schema: Schema) -> pl.DataFrame:
    """The table, with no label where its class is one that the run's schema left out."""
    if not schema.multiclass:
        return columns.frame
    label = columns[schema.label]
    known = label.distinct.per_row(places_among(label.distinct.texts, schema.classes)) >= 0
    return columns.frame.with_columns(pl.when(pl.Series(known)).then(label.series))


def keep(delivery: Delivery, settings: Settings, sites: Sites, folder: Path) -> str:
    """Write the model, and an audit of it on the held-out rows. Say what the site now has."""
    write_atomically(folder / MODEL_FILE, delivery.model)
    trained, columns = load_model(folder, settings), sites.sources[0].columns
    absent = [name for name in trained.schema.columns if columns.get(name) is None]
    unused = [*withheld_columns(sites, trained.schema), *absent]
    rows = with_known_classes(columns, trained.schema)
    rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in unused)
    options = {name: getattr(settings, name) for name in (*TARGET_SETTINGS, "weight")}
    out = [folder / REPORT_FILE, folder / "report.json"]
    name = sites.names[0]
    preface = (
        f"The run's verdict, for all sites' rows together, is {delivery.verdict}, by the "
        f"coordinator's word. The verdict here is for the held-out rows of {name} alone. One "
        "site's gap can be over the target while the run meets it."
    ) * (settings.max_gap < 1 or settings.min_ratio is not None)
    try:
        audit(trained, {name: rows.filter(sites.held_out)}, out=out, preface=preface, **options)
    except InputError as error:
        return f"The model is in {folder}, with no report on this site's held-out rows. {error}"
    return f"The model, and a report on this site's held-out rows, are in {folder}."
