import numpy as np
import polars as pl
import pytest
from clinics import patients, sites_of
from hypothesis import given, settings
from hypothesis import strategies as st

from fairhold.coordinator.training import make_setup
from fairhold.data.encoding import encode_sites
from fairhold.data.summaries import summarise
from fairhold.federation.messages import Clients, Request
from fairhold.methods.stratified.tasks import REPORT
from fairhold.schema.agreement import agree
from fairhold.simulation import simulate


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([60, 300, 3000]),
    clients=st.integers(3, 12),
    alpha=st.sampled_from([0.05, 0.5, 50]),
    metric=st.sampled_from(["spd", "equalized-odds"]),
)
def test_honest_clients_are_never_excluded(seed, rows, clients, alpha, metric):
    frame = patients(rows, seed=seed).drop("site")
    split = {"client_column": None, "clients": clients, "alpha": alpha, "seed": seed}
    sites = sites_of(frame, tolerate=(clients - 1) // 2, metric=metric, **split)
    run = simulate(sites.settings, sites=sites)
    assert not any(client.excluded for client in run.result.clients)
    assert np.isfinite(run.model.parameters).all()


@pytest.mark.parametrize("only", [pl.col("ill") == "yes", pl.col("sex") == "F"])
def test_a_client_with_one_label_or_one_group_trains(only):
    sites = sites_of(patients().filter((pl.col("site") != "east") | only))
    first = simulate(sites.settings, sites=sites).result.clients[0]
    assert not first.excluded
    assert first.influence > 0


def test_no_vector_rests_on_a_cell_of_under_five_rows():
    frame = patients().with_row_index()
    cell = (pl.col("site") == "east") & (pl.col("sex") == "F") & (pl.col("ill") == "yes")
    frame = frame.filter(~cell | (cell.cum_sum() <= 4)).drop("index")
    sites = sites_of(frame, holdout=0)
    schema = agree(summarise(sites), sites.settings, 1)
    setup = make_setup(sites.settings, schema)
    request = Request(
        REPORT.name, 3, np.full(setup.model.size, 0.1), np.empty(0), {"threshold": 0.0}
    )

    def reply(table):
        cohorts = encode_sites(sites_of(table, holdout=0), schema)
        return REPORT.answer(Clients(setup, *cohorts), request)

    altered = reply(frame.with_columns(marker=pl.col("marker") + 5 * cell))
    for name, sent in reply(frame).items():
        if name != "positives":
            np.testing.assert_array_equal(sent, altered[name])


def test_one_row_cannot_set_the_weight_of_unseen_categories():
    frame = patients(240)
    odd = pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("odd")).otherwise("pain")
    sites = sites_of(frame.with_columns(pain=odd), holdout=0)
    model = simulate(sites.settings, sites=sites).model
    assert abs(model.parameters[model.schema.feature_names.index("pain (other)")]) < 1
