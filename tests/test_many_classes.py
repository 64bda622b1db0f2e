"""The estimator, its saved model and `predict`, with more than two classes."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from scipy.special import softmax
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from fairhold import FederatedClassifier, InputError, load
from fairhold.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(3, size=900)
X = pl.DataFrame(RANDOM.normal(size=(900, 3)) + 3 * np.eye(3)[CODES], ["a", "b", "c"])
NAMES = np.array(["low", "middle", "high"])


def fit(y=NAMES[CODES], clients=None, groups=None, **parameters):
    usual = {"sensitive": False, "method": "fedavg", "n_clients": 3, "model": "logistic"}
    model = FederatedClassifier(**usual | parameters)
    return model.fit(X, y, clients=clients, sensitive_features=groups)


@pytest.mark.parametrize("classes", [NAMES, (10, -1, 2), (2.0, 0.0, 1.0), ("yes", "no", "1")])
@pytest.mark.parametrize("model", ["additive", "mlp"])
def test_classes_keep_their_types_and_order_through_a_save(classes, model, tmp_path):
    y = np.array(classes)[CODES]
    fitted = fit(y, model=model)
    fitted.save(tmp_path)
    for each in (fitted, FederatedClassifier.load(tmp_path)):
        assert each.classes_.tolist() == sorted(classes) and each.predict(X).dtype == y.dtype
        assert each.score(X, y) > 0.9
        scores = each.predict_proba(X)
        np.testing.assert_array_equal(each.classes_[scores.argmax(axis=1)], fitted.predict(X))
        np.testing.assert_allclose(scores, softmax(each.decision_function(X), axis=1))
        np.testing.assert_array_equal(scores, fitted.probability(X))


def test_coefficients_and_contributions_give_the_decision_function():
    model = fit()
    logits = model.decision_function(X)
    np.testing.assert_allclose(X.to_numpy() @ model.coef_.T + model.intercept_, logits, atol=1e-5)
    totals = [model.contributions(X)[each].sum_horizontal() for each in model.classes_]
    np.testing.assert_allclose(np.transpose(totals) + model.baseline_, logits, atol=1e-9)
    for name, column in zip(NAMES, X.columns, strict=True):
        shape = model.shapes_[name][column].drop_nulls()
        assert shape.select(pl.corr("value", "contribution")).item() > 0.99
    with pytest.raises(InputError, match="explanations"):
        _ = model.model_.explanation


@pytest.mark.parametrize(("classes", "positive"), [(NAMES, "high"), (np.array([4, 7, 0]), 0)])
def test_positive_sets_one_value_against_the_rest(classes, positive, tmp_path):
    y = classes[CODES]
    fit(y, positive=positive).save(tmp_path)
    model, binary = FederatedClassifier.load(tmp_path), fit(y == positive)
    assert model.classes_.tolist() == [f"not {positive}", positive]
    np.testing.assert_array_equal(model.predict_proba(X), binary.predict_proba(X))
    np.testing.assert_array_equal(model.predict(X) == positive, binary.predict(X))
    assert model.score(X, y) == binary.score(X, y == positive) > 0.9


def test_a_class_of_two_rows_at_one_site_is_kept():
    model = fit(np.r_[3, 3, CODES[2:]], clients=np.arange(900) // 300)
    assert model.predict_proba(X).shape == (900, 4)


def test_a_torch_module_gets_an_output_for_each_class(tmp_path):
    def net(width, classes):
        return nn.Linear(width, classes)

    fit(model=net, rounds=5).save(tmp_path)
    assert FederatedClassifier.load(tmp_path, module=net).score(X, NAMES[CODES]) > 0.9


@pytest.mark.parametrize("table", [load_digits, load_wine])
def test_it_is_as_accurate_as_scikit_learns_logistic_regression(table):
    train, test, y, truth = train_test_split(*table(return_X_y=True), random_state=0)
    peer = make_pipeline(StandardScaler(), LogisticRegression()).fit(train, y)
    model = FederatedClassifier(sensitive=False, n_clients=1, model="logistic").fit(train, y)
    assert model.score(test, truth) > peer.score(test, truth) - 0.025


@pytest.mark.parametrize(
    ("trained_with", "options", "reason", "said"),
    [
        (None, "", "a = 4", "over the runner-up"),
        (None, "--favourable LOW", "b = 3", "against 'low'"),
        ("low", "", "b = 3", "against 'low'"),
        ("middle", "", "a = 4", "against 'middle'"),
    ],
)
def test_predict_gives_probabilities_and_reasons(trained_with, options, reason, said, tmp_path):
    groups = np.arange(len(X)) % 2
    fit(groups=groups, sensitive=(), favourable=trained_with).save(tmp_path)
    row = pl.DataFrame({"a": [4.0], "b": [3.0], "c": [0.0]})
    row.write_csv(table := tmp_path / "row.csv")
    out = tmp_path / "out.csv"
    done = CliRunner().invoke(main, f"predict {tmp_path} {table} --out {out} --reasons 1 {options}")
    assert said in " ".join(done.output.split())
    chances = load(tmp_path).probability(row)[0]
    assert pl.read_csv(out).row(0, named=True) == {
        "prediction": "low",
        **{f"probability_{name}": chances[k] for k, name in enumerate(sorted(NAMES))},
        "reason_1": reason,
    }
