"""Privacy with more than two classes, where a row has a coefficient for each logit and answer."""

from dataclasses import replace

import msgspec
import numpy as np
import polars as pl
import pytest
from grades import graded
from privacy.lone_site import (
    Watched,
    ask,
    clients_of,
    cost_between,
    curator_for,
    plan_for,
    seeded,
    settings_for,
    sites_of,
)
from privacy.rebuilding import attack, listen
from scipy import stats

from fairhold.data.sites import load_sites, sites_from_frame
from fairhold.data.summaries import summarise
from fairhold.federation.messages import Request
from fairhold.methods.stratified.method import Stratified
from fairhold.models import build_model
from fairhold.privacy.guard import Guard, Protector
from fairhold.privacy.settings import Unprotectable
from fairhold.schema.agreement import agree
from fairhold.settings import Settings

GRADES = {"label": "grade", "multiclass": True}
TABLE = graded(1500, classes=4, sites="a")
SETTINGS = settings_for(**GRADES)
SCHEMA = agree(summarise(sites_from_frame(TABLE, SETTINGS)), SETTINGS, 0)
ORDER = ("census", "report", "evaluation")
ROWS = {
    "ordinary": ("M", 170.0, 0.1, "level 1", "lung", "class 0"),
    "long": ("F", 1e3, 1e3, "level 0", "skin", "class 3"),
    "huge": ("F", 1e30, -1e30, "level 4", "skin", "class 2"),
    "of a new class": ("M", None, 3.0, "burning", "lung", "a class of one"),
}
PLAN = plan_for(**GRADES, schema="declared")
LIMITS = {
    (task, name): PLAN.deviation(task, name) ** -2 for task in ORDER for name in PLAN.shares[task]
}


def with_row(values):
    return pl.concat([TABLE, pl.DataFrame([("a", *values)], TABLE.schema, orient="row")])


def releases(frame, parameters, *, held_out=False, replay=None, model="logistic", schema=SCHEMA):
    mask = np.arange(len(frame)) % 4 == 1
    mask[len(TABLE) :] = held_out
    clients = clients_of(replace(sites_of(frame, **GRADES, model=model), held_out=mask), schema)
    curator = curator_for(Watched(seeded().entropy, replay=replay), **GRADES, schema="declared")
    for task in ORDER:
        ask(curator, clients, task, parameters)
    return curator.noise


def costs(row, parameters, *, held_out=False, **changes):
    """What the row costs in each training field, and then in the two held-out ones."""
    before = releases(TABLE, parameters, **changes)
    after = releases(with_row(ROWS[row]), parameters, held_out=held_out, replay=before, **changes)
    pairs = zip(before.calls, after.calls, strict=True)
    return np.array([np.sum((a - b) ** 2) / deviation**2 for (a, deviation, _), (b, _, _) in pairs])


def with_intercepts(*intercepts):
    return np.append(np.zeros(4 * SCHEMA.width), intercepts)


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize("model", ["logistic", "additive"])
@pytest.mark.parametrize("scale", [0, 1, 1e300, np.nan])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_training_statistic_moves_more_than_its_share(row, model, scale):
    parameters = scale * np.random.default_rng(0).normal(size=build_model(model, SCHEMA).size)
    allowed = np.array([*LIMITS.values(), 0, 0])
    assert (costs(row, parameters, model=model) <= allowed * (1 + 1e-6)).all()


@pytest.mark.parametrize(
    ("field", "intercepts"),
    [("gradients", (50, 0, 0, 0)), ("rate_gradients", (50, 50, 0, 0)), ("positives", (0, 0, 0, 0))],
)
def test_each_limit_is_reached_by_all_of_a_fields_blocks_together(field, intercepts):
    spent = dict(zip(LIMITS, costs("long", with_intercepts(*intercepts)), strict=False))
    assert spent["report", field] == pytest.approx(LIMITS["report", field], rel=1e-4)


def test_a_held_out_row_is_in_two_counts_and_nothing_else():
    spent = costs("huge", with_intercepts(0, 1, 0, 0), held_out=True)
    assert not spent[:-2].any() and spent[-2:].all()
    assert spent.sum() <= PLAN.whole.cost


def test_a_row_of_a_class_that_the_schema_lacks_is_in_no_figure():
    two = msgspec.structs.replace(SCHEMA, classes=SCHEMA.classes[:2])
    assert not costs("long", 0.1, schema=two).any()
    assert not costs("of a new class", 0.1).any()


@pytest.mark.parametrize("grade", ["class 0", "CLASS 0", "a class of one"])
def test_a_row_moves_the_summary_by_its_share_and_names_no_class(grade):
    row = ("M", 170.0, 0.5, "level 1", "lung", grade)
    first = curator_for(Watched(seeded().entropy), **GRADES)
    second = curator_for(Watched(seeded().entropy), **GRADES)
    tables = TABLE, pl.concat([with_row(row).tail(1), TABLE])
    before, after = (
        guard.summarise(sites_of(table, **GRADES))[0]
        for guard, table in zip((first, second), tables, strict=True)
    )
    assert set(before.classes) == set(after.classes) == {*SCHEMA.classes, None}
    if grade in SCHEMA.classes:
        second = curator_for(Watched(seeded().entropy, replay=first.noise), **GRADES)
        second.summarise(sites_of(tables[1], **GRADES))
        assert 0 < cost_between(first.noise, second.noise) <= plan_for(**GRADES).summary.cost


def test_protected_blocks_that_repeat_each_other_have_independent_noise_to_make_up_for_it():
    """A gradient's blocks add up to 0, and the rates' are symmetric: what is left is the noise."""
    clients, guard = clients_of(sites_of(TABLE, **GRADES), SCHEMA), Protector(secret=bytes(32))
    reply, rows = ask(guard, clients, "report", 0.1), clients.cohort.counts[0, :, None]
    deviation = np.sqrt(2) * np.sqrt(len(SCHEMA.columns) + 1) / 3
    totals = reply["gradients"].reshape(len(rows), -1, 4).sum(axis=2) / 2
    slopes = reply["rate_gradients"].reshape(len(rows), 4, -1, 4)
    skew = (slopes[:, 0, :, 1] - slopes[:, 1, :, 0]) / np.sqrt(2)
    for noise in (totals, skew):
        assert stats.kstest((noise * rows).ravel(), stats.norm(0, deviation).cdf).pvalue > 0.01


@pytest.mark.parametrize("model", ["logistic", "additive"])
def test_no_row_is_rebuilt_where_exact_statistics_give_most_away(model):
    table = load_sites(Settings(data=("adult",))).table.drop("fnlwgt", "split").head(1200)
    women, rich = pl.col("sex") == "Female", pl.col("income") == ">50K"
    band = pl.when(rich).then(2).otherwise(pl.col("hours-per-week") >= 40)
    number = pl.int_range(pl.len()).over(women, band)
    table = table.with_columns(site=number % 3, band=band).filter(~(women & rich) | (number < 15))
    settings = {"label": "band", "multiclass": True, "sensitive": ("sex",), "holdout": 0}
    sites = sites_from_frame(
        table.drop("income", "hours-per-week"),
        Settings(**settings, client_column="site", model=model, rounds=20),
    )
    exact, _ = attack(listen(sites, protect=False), largest=5)
    own, look_alike = attack(listen(sites, protect=True), largest=5)
    assert len(own) == 15 and (exact == 1).sum() >= 10
    assert own.max() < 1 and (own >= 0.8).sum() <= (look_alike >= 0.8).sum()


@pytest.mark.parametrize("task", Stratified.exact_tasks, ids=lambda task: task.name)
def test_only_an_exact_site_answers_the_tasks_of_sketches(task):
    clients = clients_of(sites_of(TABLE, **GRADES), SCHEMA)
    values = {name: np.array(0.0) for name in ("share", "threshold", "pushes", "seed")}
    request = Request(task.name, 0, np.zeros(clients.setup.model.size), np.empty(0), values)
    assert Guard().respond(task, clients, request)
    for guard in (Protector(secret=bytes(32)), curator_for(**GRADES)):
        with pytest.raises(Unprotectable):
            guard.respond(task, clients, request)
