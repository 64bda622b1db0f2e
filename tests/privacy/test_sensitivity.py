"""One more row, however odd, moves each release by no more than its noise pays for."""

from dataclasses import replace

import msgspec
import numpy as np
import polars as pl
import pytest
from clinics import patients
from privacy.lone_site import (
    Watched,
    ask,
    clients_of,
    cost_between,
    curator_for,
    exact_schema,
    plan_for,
    seeded,
    sites_of,
)

from fairhold.models import build_model
from fairhold.schema.definition import Category, Quantity

TABLE = patients(1500).with_columns(pl.col("height").round(0))
ORDER = ("census", "report", "histogram", "evaluation")
ROWS = {
    "ordinary": ("M", 170.0, 0.1, "dull", "no"),
    "huge": ("F", 1e30, -1e30, "sharp", "yes"),
    "unseen": ("X", None, 3.0, "burning", "yes"),
}


def with_row(values):
    return pl.concat([TABLE, pl.DataFrame([("east", *values)], TABLE.schema, orient="row")])


def releases(frame, schema, parameters, *, held_out=False, replay=None, model="logistic"):
    """What each task released, with the last row of a longer table held out or not."""
    sites = sites_of(frame, model=model)
    mask = np.arange(len(frame)) % 4 == 1
    mask[len(TABLE) :] = held_out
    clients = clients_of(replace(sites, held_out=mask), schema)
    curator = curator_for(Watched(seeded().entropy, replay=replay), schema="declared")
    for task in ORDER:
        ask(curator, clients, task, parameters)
    return curator.noise


def schemas():
    fair = exact_schema(TABLE)
    hostile = msgspec.structs.replace(
        fair,
        quantities=(Quantity("height", 0, 1e-100, 1e30, True), Quantity("marker", date=True)),
        categories=(Category("pain", ("burning",), (0.0,)),),
        combinations=(("M",), (None,)),
    )
    return {"fair": fair, "hostile": hostile}


def limits():
    """What each release of a training row may cost, in the order in which they leave."""
    plan = plan_for(schema="declared")
    return [plan.deviation(task, name) ** -2 for task in ORDER for name in plan.shares[task]]


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize("kind", ["fair", "hostile"])
@pytest.mark.parametrize("model", ["logistic", "additive"])
@pytest.mark.parametrize("scale", [0, 1, 1e300, np.nan])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_training_statistic_moves_more_than_its_share(row, kind, model, scale):
    schema = schemas()[kind]
    parameters = scale * np.random.default_rng(0).normal(size=build_model(model, schema).size)
    before = releases(TABLE, schema, parameters, model=model)
    after = releases(with_row(ROWS[row]), schema, parameters, replay=before, model=model)
    # The last three are of the held-out rows, and this row is not there.
    allowed = [*limits(), 0, 0, 0]
    for (a, deviation, _), (b, _, _), limit in zip(before.calls, after.calls, allowed, strict=True):
        assert np.sum((a - b) ** 2) / deviation**2 <= limit * (1 + 1e-6)


def test_the_limits_are_reached_so_no_noise_is_wasted():
    schema = exact_schema(TABLE)
    parameters = np.append(np.zeros(schema.width), 50)
    before = releases(TABLE, schema, parameters)
    after = releases(with_row(("F", 1e3, 1e3, "sharp", "no")), schema, parameters, replay=before)
    flat = plan_for(schema="declared").deviation("report", "rate_gradients") ** -2
    assert cost_between(before, after) == pytest.approx(sum(limits()) - flat, rel=1e-4)


def test_a_held_out_row_costs_the_budget_once():
    schema = exact_schema(TABLE)
    parameters = np.append(np.zeros(schema.width), 50)
    before = releases(TABLE, schema, parameters)
    after = releases(with_row(ROWS["huge"]), schema, parameters, held_out=True, replay=before)
    assert cost_between(before, after) == pytest.approx(plan_for(schema="declared").whole.cost)


@pytest.mark.parametrize("row", [("M", 255.0, -3.9, "dull", "no"), ("F", 64.0, 5.0, "none", "yes")])
def test_the_summary_moves_no_more_than_its_share(row):
    first = curator_for(Watched(seeded().entropy))
    second = curator_for(Watched(seeded().entropy, replay=first.noise))
    assert first.summarise(sites_of(TABLE)) == second.summarise(sites_of(with_row(row)))
    price = plan_for().summary.cost
    assert 0.7 * price < cost_between(first.noise, second.noise) <= price


def test_a_cell_is_withheld_by_its_noisy_count_and_not_its_true_one():
    schema = msgspec.structs.replace(exact_schema(TABLE), combinations=(("F",), ("M",), ("X",)))
    clients, sent = clients_of(sites_of(TABLE), schema), []
    for seed in range(12):
        curator = curator_for(seeded(seed))
        rows = ask(curator, clients, "census")["rows"][0, 4:]
        assert (
            ask(curator, clients, "report")["gradients"][0, 4:].any(axis=1) == (rows >= 5)
        ).all()
        sent += (rows >= 5).tolist()
    assert set(sent) == {False, True}
