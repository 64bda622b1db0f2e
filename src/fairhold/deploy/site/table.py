"""A site's table, cut down to what its policy lets a run see."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from fairhold.data.datasets import read_data
from fairhold.data.sites import Sites, load_site
from fairhold.deploy.policy import Policy
from fairhold.deploy.protocol import Refusal, Refused
from fairhold.errors import InputError
from fairhold.privacy.guard import Guard
from fairhold.schema.definition import Schema
from fairhold.schema.groups import parse_spec
from fairhold.settings import Settings
from fairhold.tables.cells import Cells, Columns
from fairhold.tables.kinds import infer_kind
from fairhold.tables.selection import as_range
from fairhold.tables.spelling import fold


@dataclass(frozen=True)
class Table:
    """A site's file. It is read again for each run, so it may be updated between runs."""

    path: Path
    site: str
    policy: Policy
    encoding: str = "utf-8"

    def read(self, settings: Settings, guard: Guard) -> Sites:
        """The rows, with only the allowed columns as features."""
        policy = self.policy
        sites = guard.offer(self._load(settings), policy.columns)
        (source,) = sites.sources
        for name, selection in map(parse_spec, settings.sensitive):
            _refuse_identifier(source.columns[name], selection, policy.min_rows)
        if len(set(map(fold, settings.sensitive))) < len(set(map(fold, policy.sensitive))):
            finest = self._load(msgspec.structs.replace(settings, sensitive=policy.sensitive))
            if guard.hidden_rows(finest).any():
                raise Refused(Refusal.SUBSET, "Coarser counts would give a hidden one away.")
        quantities = {cells for cells, kind in source.features if kind != "category"}
        for name in settings.categorical:
            if source.columns.get(name) in quantities:
                raise Refused(Refusal.COLUMNS, f"The run reads {name!r} as categories.")
        # A guard that offers every column as categories lets the run choose which are.
        coded = (*policy.categorical, *settings.categorical)
        return replace(sites, settings=msgspec.structs.replace(sites.settings, categorical=coded))

    def whole(self, settings: Settings) -> Columns:
        """Every row and column, labelled or not, with the policy's missing values blanked."""
        path, frame = read_data(str(self.path), self._own(settings))
        return Columns(frame, path.name, self.policy.missing)

    def _load(self, settings: Settings) -> Sites:
        return load_site(self.path, self.site, self._own(settings))

    def _own(self, settings: Settings) -> Settings:
        policy = self.policy
        return msgspec.structs.replace(
            settings,
            drop=(*policy.drop, *policy.scores, *settings.drop),
            categorical=policy.categorical,
            missing=policy.missing,
            person=policy.person,
            encoding=self.encoding,
        )


def withheld_columns(sites: Sites, schema: Schema) -> list[str]:
    """The site's columns that the schema uses, but that it did not offer as such features.

    Otherwise a schema could make a category of one person's name, or of one exact salary.
    """
    (source,) = sites.sources
    kinds, coded = dict(source.features), {category.name for category in schema.categories}
    return [
        cells.name
        for name in schema.columns
        if (cells := source.columns.get(name))
        if cells not in kinds or (name in coded and kinds[cells] != "category")
    ]


def only_offered(sites: Sites, schema: Schema) -> Sites:
    """The same rows, in which each withheld column is missing."""
    (source,) = sites.sources
    if withheld := withheld_columns(sites, schema):
        frame = source.columns.frame
        blanks = (frame[name].clear(frame.height) for name in withheld)
        source = replace(source, columns=Columns(frame.with_columns(blanks), source.columns.origin))
    # Other sites may offer a column that this one drops, and that is no error.
    settings = msgspec.structs.replace(sites.settings, drop=())
    return replace(sites, sources=(source,), settings=settings)


def _refuse_identifier(cells: Cells, selection: str | None, min_rows: int) -> None:
    """Groups are named and counted exactly, so they must not be people."""
    identifies = False
    with suppress(InputError):  # a column that is unfit to be a feature may still hold groups
        identifies = infer_kind(cells, raw_numbers=False) == "an identifier or free text"
    if not identifies and not as_range(selection or ""):
        counts = cells.distinct.counts
        identifies = len(counts) > 2 and 2 * counts[counts < min_rows].sum() > counts.sum()
    if identifies:
        raise cells.error("singles out rows, so it cannot be a sensitive attribute.")
