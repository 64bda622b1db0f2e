"""A small synthetic federation for the tests that start from a table."""

import numpy as np
import polars as pl

from fairhold.data.sites import sites_from_frame
from fairhold.schema.definition import Category, Quantity, Schema
from fairhold.schema.encoding import checked_labels, strata_of
from fairhold.schema.groups import read_membership
from fairhold.settings import Settings
from fairhold.simulation import simulate

SITES = ("east", "north", "south", "west")


def patients(rows=1600, seed=0, *, groups=("F", "M"), labels=("no", "yes"), sites=SITES):
    """Rows whose outcome is commoner in the second group, which `height` gives away."""
    random = np.random.default_rng(seed)
    group = random.integers(2, size=rows)
    ill = (random.random(rows) < 0.25 + 0.35 * group).astype(int)
    return pl.DataFrame(
        {
            "site": np.array(sites)[random.integers(len(sites), size=rows)],
            "sex": np.array(groups)[group],
            "height": random.normal(163 + 14 * group, 7).round(1),
            "marker": random.normal(1.8 * ill).round(2),
            "pain": np.array(["dull", "none", "sharp"])[random.integers(2, size=rows) + ill],
            "ill": np.array(labels)[ill],
        }
    )


def plain_schema(width, quantities=None):
    """The schema of so many features: quantities, and then the slots of one category."""
    quantities = width if quantities is None else quantities
    values = tuple(f"value {each}" for each in range(width - quantities - 1))
    return Schema(
        label="y",
        sensitive=("group",),
        combinations=(("a",), ("b",)),
        quantities=tuple(Quantity(f"x{each}") for each in range(quantities)),
        categories=(Category("code", values),) if values else (),
    )


def numbered(count):
    """Names for so many sites."""
    return [f"site {each:03}" for each in range(count)]


def sites_of(frame, **changes):
    """`patients` as a client for each site."""
    values = {"label": "ill", "sensitive": ("sex",), "client_column": "site"} | changes
    return sites_from_frame(frame, Settings(**values))


def train_on(frame, **changes):
    """A run on `sites_of` these rows."""
    sites = sites_of(frame, **changes)
    return simulate(sites.settings, sites=sites)


def encode_strata(frame, schema):
    """Each row's stratum, or -1 where its label is missing."""
    columns = schema.read(frame)
    labels = checked_labels(columns[schema.label], schema)
    return strata_of(read_membership(columns, schema.sensitive), labels, schema, columns.origin)
