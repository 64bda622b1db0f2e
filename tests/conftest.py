import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fairhold.data.sites import sites_from_frame
from fairhold.data.summaries import summarise
from fairhold.schema.agreement import agree
from fairhold.settings import Settings

pytest_plugins = ["seeding"]


@pytest.fixture(scope="session")
def shared_data():
    """The folder of data sets that may not be redistributed."""
    folder = Path(os.environ.get("FAIRHOLD_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not (folder / "heart.csv.gz").is_file():
        pytest.skip("The data sets are neither in FAIRHOLD_DATA nor in ../shared/data")
    return folder


@pytest.fixture
def patients():
    """Five hospitals with 120 patients each."""
    random, rows = np.random.default_rng(0), 600
    return pl.DataFrame(
        {
            "age": random.integers(20, 90, rows),
            "weight": random.normal(80, 12, rows).round(2),
            "ward": random.choice(["Heart", "Lung", "Skin"], rows),
            "sex": random.choice(["Female", "Male"], rows),
            "ill": random.choice(["no", "yes"], rows),
            "site": np.tile(list("abcde"), rows // 5),
        }
    )


@pytest.fixture
def settings():
    """Make the settings that go with `patients`."""
    usual = {"label": "ill", "sensitive": ("sex",), "client_column": "site"}
    return lambda **changes: Settings(**usual | changes)


@pytest.fixture
def federate(settings):
    """From a frame to its sites and their agreed schema."""

    def run(frame, tolerate=1, **changes):
        sites = sites_from_frame(frame, settings(**changes))
        return sites, agree(summarise(sites), sites.settings, tolerate)

    return run
