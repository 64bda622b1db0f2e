"""Reasons and probabilities, from the command line and from the estimator."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from clinics import patients
from scipy.special import expit

from fairhold import FederatedClassifier, load

COLUMNS = ["height", "marker", "pain"]


def fitted(columns=COLUMNS, **parameters):
    rows = patients()
    model = FederatedClassifier(**{"max_gap": 0.3} | parameters)
    return model.fit(
        rows[columns], rows["ill"], sensitive_features=rows["sex"], clients=rows["site"]
    )


@pytest.fixture
def predict(fairhold, tmp_path):
    def run(model, *options, status=0):
        people = {"height": [170, 170], "marker": [-2.5, 4.5], "pain": ["dull", "sharp"]}
        pl.DataFrame(people).write_csv(table := tmp_path / "people.csv")
        done = fairhold(
            "predict", model, table, "--out", tmp_path / "p.csv", *options, status=status
        )
        return done.output if status else pl.read_csv(tmp_path / "p.csv")

    return run


def test_reasons_count_against_the_favourable_answer(predict, trained):
    usual = predict(trained, "--reasons", 2)
    assert usual.columns == ["prediction", "score", "probability", "reason_1", "reason_2"]
    assert {usual["reason_1"][0], usual["reason_2"][0]} == {"marker = -2.5", "pain = dull"}
    turned = predict(trained, "--reasons", 2, "--favourable", "NO")
    assert {turned["reason_1"][1], turned["reason_2"][1]} == {"marker = 4.5", "pain = sharp"}
    assert "maybe" in predict(trained, "--reasons", 1, "--favourable", "maybe", status=2)


def test_the_calibration_and_the_favourable_answer_are_saved(predict, trained, tmp_path):
    changed = replace(load(trained), calibration=(0.5, 2.0, -1.0), favourable=0)
    changed.save(file := tmp_path / "changed.safetensors")
    found = predict(file, "--reasons", 1)
    logits = changed.logits(pl.read_csv(tmp_path / "people.csv"))
    np.testing.assert_allclose(found["probability"], expit(logits * [0.5, 2] - 1))
    assert found["reason_1"][1] in ("marker = 4.5", "pain = sharp")


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_the_estimators_contributions_sum_to_its_decision_function(positive):
    model, rows = fitted(model="additive", positive=positive), patients(500, seed=1)
    total = model.contributions(rows[COLUMNS]).sum_horizontal() + model.baseline_
    np.testing.assert_allclose(total, model.decision_function(rows[COLUMNS]), atol=1e-9)
    assert (
        model.shapes_["marker"].drop_nulls().select(pl.corr("value", "contribution")).item() > 0.9
    )
    assert model.coef_.shape == (1, len(model.coef_names_))
    ill = (rows["ill"] == "yes").to_numpy()
    assert model.probability(rows[COLUMNS])[ill, 1].mean() > 0.7
    assert model.reasons(rows[COLUMNS], 2).shape == (500, 2)


def test_logistic_coefficients_mean_what_scikit_learns_do():
    model, rows = fitted(COLUMNS[:2], model="logistic"), patients(20)[COLUMNS[:2]]
    found = rows.to_numpy() @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(found, model.decision_function(rows), atol=1e-5)


def test_a_network_has_no_reasons(predict, tmp_path):
    model = fitted(model="mlp", method="fedavg", rounds=1, max_gap=0.9)
    assert not hasattr(model, "coef_")
    model.save(tmp_path / "run")
    assert "additive and logistic" in predict(tmp_path / "run", "--reasons", 1, status=2)
