import numpy as np
import polars as pl
import pytest
from clinics import patients

from fairhold import InputError, Settings
from fairhold.experiments.setups import load_setup, load_with_outlier

GOVERNMENT = pl.col("workclass").cast(pl.String).str.ends_with("-gov").fill_null(False)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("adult-non-white-site", pl.col("race") != "White"),
        ("adult-government-site", GOVERNMENT),
        ("adult-one-label-site", GOVERNMENT & (pl.col("income") == ">50K")),
    ],
)
@pytest.mark.parametrize("clients", [4, 10])
def test_the_outlier_holds_those_rows_and_no_others(name, rows, clients):
    sites = load_setup(name, clients=clients, seed=1)
    assert len(sites.names) == sites.settings.clients == clients
    outlier = sites.client == sites.names.index("outlier")
    assert np.array_equal(outlier, sites.table.select(rows).to_series().to_numpy())
    assert sites.held_out[outlier].mean() == pytest.approx(0.25, abs=0.001)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outlier": {"race": ["Blak"]}}, "Did you mean 'Black'"),
        ({"outlier": {"age": ["0.."]}}, "leaves a client none"),
        ({"outlier": {"race": ["Black"]}, "client_column": "occupation"}, "split by Dirichlet"),
    ],
)
def test_an_impossible_outlier_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        load_setup("adult", **settings)


def test_an_outlier_leaves_each_person_on_one_side_of_the_hold_out(tmp_path):
    patients(900).with_columns(who=np.arange(900) // 3).write_csv(path := tmp_path / "rows.csv")
    settings = Settings(data=(str(path),), label="ill", sensitive=("sex",), person="who", clients=4)
    sites = load_with_outlier(settings, {"sex": [patients(1)["sex"][0]]})
    who = sites.table["who"].to_numpy()
    assert sites.held_out.any()
    assert not set(who[sites.held_out]) & set(who[~sites.held_out])
