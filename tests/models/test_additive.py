"""The additive model's grid and prior, and what it learns."""

import gc
import weakref

import numpy as np
import polars as pl
import pytest
from clinics import patients, plain_schema, train_on
from msgspec.structs import replace
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from fairhold.models import build_model
from fairhold.models.additive import Additive
from fairhold.models.grid import grids
from fairhold.models.walks import LEAST_RIDGE, WEAKEST, Walks
from fairhold.schema.definition import Quantity
from fairhold.schema.encoding import encode_features

AGE, GAIN = Quantity("age", 40, 12), Quantity("gain", 1000, 7000)


def schema_of(*quantities):
    return replace(plain_schema(1), quantities=quantities)


def bins_of(quantity, values):
    schema = schema_of(quantity)
    features = encode_features(pl.DataFrame({quantity.name: values}), schema)
    return Additive(schema).expand(features).codes[:, 0] - 1


def test_saved_models_keep_their_cut_points():
    ages, gains = (grid.cuts.astype(float) for grid in grids([AGE, GAIN]))
    assert (len(ages), len(gains)) == (33, 423)
    np.testing.assert_allclose(
        np.delete(ages, [1, 2]), np.log([k / (32 - k) for k in range(1, 32)]), atol=1e-6
    )
    ratios = np.arange(1, 391) / (400 - np.arange(1, 391))
    assert np.abs(gains - (ratios[:, None] / 2 - 1 / 7)).min(axis=1).max() < 1e-6


@pytest.mark.parametrize("sign", [1, -1])
def test_zero_has_a_bin_of_its_own_and_amounts_are_told_apart(sign):
    values = sign * np.array([-5.0, 0, 5, 3000, 3100, 7000, 7200, 1e9])
    assert (sign * np.diff(bins_of(Quantity("gain", sign * 1000, 7000), values)) > 0).all()


@pytest.mark.parametrize("columns", [1, 30, 200, 1000])
def test_the_size_stays_small_on_wide_tables(columns):
    model = Additive(schema_of(*(replace(GAIN, name=f"x{k}") for k in range(columns))))
    assert columns < model.size - 1 - columns <= 2200


def test_binning_is_kept_only_while_the_rows_are():
    schema = schema_of(AGE)
    model, rows = Additive(schema), encode_features(pl.DataFrame({"age": [30.0]}), schema)
    kept = weakref.ref(model.expand(rows))
    assert model.expand(rows) is kept() is model.expand(kept())
    assert Additive(schema_of(GAIN)).expand(rows) is not kept()
    del rows
    gc.collect()
    assert kept() is None


@pytest.mark.parametrize("damping", [0, 4])
def test_walks_equal_empirical_bayes_on_dense_matrices(damping):
    random = np.random.default_rng(0)
    links, ridges = random.uniform(1, 30, 20), random.uniform(0.01, 0.1, 20)
    links[[7, 19]] = 0
    diagonal, weights = (
        random.uniform(0, 50, 20) * (random.random(20) < 0.7),
        random.normal(size=20),
    )
    weights[:8] /= 100
    found = Walks(np.array([0, 8, 20]), links, ridges).curvature(diagonal, weights, damping)
    precision, steps = found.prior(np.eye(20)), np.diff(np.eye(20), axis=0)
    inverse = np.linalg.inv(np.diag(diagonal) + precision)
    damped = np.linalg.inv(np.diag(diagonal + damping) + precision)
    np.testing.assert_allclose(found.solve(np.eye(20)), damped, atol=1e-10)
    assert found.freedom == pytest.approx(np.diag(inverse) @ diagonal)

    unscaled = steps.T @ (links[:-1, None] * steps) + np.diag(ridges)
    for run in (slice(0, 8), slice(8, 20)):
        matrix, own, theta = unscaled[run, run], diagonal[run], weights[run]

        def excess(strength, matrix=matrix, own=own, theta=theta):
            variances = np.diag(np.linalg.inv(np.diag(own + LEAST_RIDGE) + strength * matrix))
            return strength * (theta @ matrix @ theta + 1) - variances @ own - 1

        scaled = (precision - LEAST_RIDGE * np.eye(20))[run, run]
        np.testing.assert_allclose(scaled, brentq(excess, 1e-6, 1e6) * matrix, 0.02)


def test_wild_weights_cannot_switch_the_prior_off():
    walks, wild = Walks(np.array([0, 3]), np.array([2.0, 2, 0]), np.ones(3)), np.array([0, 1e9, 0])
    precision = walks.curvature(np.zeros(3), wild, 0).prior(np.eye(3))
    assert np.linalg.eigvalsh(precision).min() == pytest.approx(LEAST_RIDGE + WEAKEST)


@pytest.mark.parametrize("name", ["additive", "logistic"])
def test_the_metric_is_near_the_hessian_of_independent_columns(name):
    random, schema = np.random.default_rng(0), schema_of(AGE, Quantity("gain", 1000, 1300))
    frame = pl.DataFrame(
        {"age": random.normal(40, 12, 4000), "gain": random.gamma(0.6, 1670, 4000)}
    )
    model = build_model(name, schema)
    phi = np.column_stack([model.expand(encode_features(frame, schema)).matrix(), np.ones(4000)])
    found, identity = model.curvature(phi.sum(axis=0) / 4, np.zeros(model.size)), np.eye(model.size)
    scales = np.linalg.eigvals(found.solve(identity) @ (phi.T @ phi / 4 + found.prior(identity)))
    assert scales.real.min() > 0.25 and scales.real.max() < 1.5


def test_it_learns_a_valley_that_a_line_cannot_and_centres_it():
    frame = patients(6000).with_columns(dose=np.random.default_rng(1).normal(50, 10, 6000))
    truth = 3 * np.abs(frame["dose"].to_numpy() - 50) / 10 - 2.4
    ill = np.random.default_rng(2).random(6000) < expit(truth)
    frame = frame.with_columns(ill=np.where(ill, "yes", "no"))
    additive, logistic = (
        train_on(frame[:4000], model=name, tolerate=0, max_gap=0.1).model
        for name in ("additive", "logistic")
    )
    best, ours, line = (
        roc_auc_score(ill[4000:], scores)
        for scores in (truth[4000:], additive.logits(frame[4000:]), logistic.logits(frame[4000:]))
    )
    assert ours > best - 0.01 and line < 0.6
    terms = additive.explanation.contributions(frame[:4000])
    assert np.abs(terms.mean().to_numpy()).max() < 0.05
    assert terms["height"].std() < 0.1 < 1 < terms["dose"].std()
