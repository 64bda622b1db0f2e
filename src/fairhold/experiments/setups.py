"""Federations that go by a name, and splits in which one honest site is unlike the rest."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from fairhold.data.datasets import DATASETS, read_data
from fairhold.data.partition import hold_out
from fairhold.data.sites import Sites, load_sites
from fairhold.errors import InputError
from fairhold.settings import Settings, parse_settings
from fairhold.tables.selection import nothing_selected, select

Outlier = Mapping[str, Sequence[str]]
"""By column, values or ranges. The outlier site holds every row that has one in each column."""

OUTLIER = "outlier"
"""That site's name, and the key that describes it in a set-up."""

_NON_WHITE = ["Black", "Asian-Pac-Islander", "Amer-Indian-Eskimo", "Other"]
_GOVERNMENT = ["Federal-gov", "State-gov", "Local-gov"]

SETUPS: dict[str, dict[str, Any]] = {
    "adult-by-occupation": {"data": "adult", "client_column": "occupation"},
    "adult-non-white-site": {"data": "adult", OUTLIER: {"race": _NON_WHITE}},
    "adult-government-site": {"data": "adult", OUTLIER: {"workclass": _GOVERNMENT}},
    "adult-one-label-site": {
        "data": "adult",
        OUTLIER: {"workclass": _GOVERNMENT, "income": [">50K"]},
    },
}


def load_setup(name: str, **settings: Any) -> Sites:
    """The clients of a named set-up or data set, for `simulate(sites.settings, sites=sites)`."""
    values = SETUPS.get(name, {"data": name}) | settings
    outlier = values.pop(OUTLIER, {})
    return load_with_outlier(parse_settings(values), outlier)


def why_missing(data: str) -> str | None:
    """How to get a built-in data set, if it is not on this machine."""
    try:
        if data in DATASETS and not DATASETS[data].find():
            read_data(data, Settings())
    except InputError as error:
        return str(error)
    return None


def load_with_outlier(settings: Settings, outlier: Outlier, place: int | None = None) -> Sites:
    """Give one client, by default the last, the outlier's rows. Split the rest by Dirichlet."""
    if not outlier:
        return load_sites(settings)
    sites = load_sites(replace(settings, clients=max(settings.clients - 1, 1)))
    if (
        len(sites.sources) > 1
        or sites.images
        or sites.settings.client_column
        or settings.clients < 2
    ):
        raise InputError("An outlier site needs one table, split by Dirichlet among 2 or more.")
    chosen = np.ones(len(sites.client), bool)
    for column, selections in outlier.items():
        cells = sites.sources[0].columns[column]
        matches = [select(cells, selection) == 1 for selection in selections]
        for selection, match in zip(selections, matches, strict=True):
            if not match.any():
                raise nothing_selected(cells, selection)
        chosen &= np.any(matches, axis=0)
    place = len(sites.names) if place is None else place
    names = (*sites.names[:place], OUTLIER, *sites.names[place:])
    client = np.where(chosen, place, sites.client + (sites.client >= place))
    if not np.bincount(client, minlength=len(names)).all():
        raise InputError(f"The outlier site has {chosen.sum():,} rows, which leaves a client none.")
    return dataclasses.replace(
        sites,
        names=names,
        client=client,
        held_out=hold_out(client, names, settings.holdout, settings.seed, sites.sources[0].draws),
        settings=replace(sites.settings, clients=settings.clients),
    )
