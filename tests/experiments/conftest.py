import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """A small table on which men are more often positive."""
    random = np.random.default_rng(0)
    male = random.random(1200) < 0.6
    x = random.normal(size=(1200, 3)) + 0.7 * male[:, None]
    frame = pl.DataFrame(x, schema=["a", "b", "c"]).with_columns(
        sex=pl.Series(np.where(male, "Male", "Female")),
        town=pl.Series(random.choice(["north", "south", "west"], 1200)),
        y=pl.Series((x.sum(axis=1) + random.logistic(size=1200) > 1.5).astype(int)),
    )
    path = tmp_path_factory.mktemp("data") / "people.csv"
    frame.write_csv(path)
    return path


@pytest.fixture
def grid(table):
    """Eight quick runs."""
    return {
        "data": str(table),
        "label": "y",
        "sensitive": "sex",
        "clients": 5,
        "alpha": 5,
        "model": "logistic",
        "rounds": 5,
        "methods": ["fedavg", "median"],
        "attacks": ["none", "sign-flip"],
        "seeds": 2,
    }


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing takes longer than these tests' runs."""
    monkeypatch.setattr("fairhold.experiments.sweep_report.MOST_PANELS", 0)
