from datetime import date

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
import torch

from fairhold import Settings, simulate
from fairhold.data.sites import load_sites
from fairhold.errors import InputError
from fairhold.export import to_onnx
from fairhold.models import build_model
from fairhold.schema.definition import Category, Quantity, Schema
from fairhold.trained import TrainedModel

QUANTITIES = (
    Quantity("age", 40, 12),
    Quantity("blood pressure", 1e9 + 0.5, 0.25, clip=3, indicator=True),
)
CATEGORIES = (
    Category("city", ("New York", "Zürich", "Straße", "a.b|c*", "Jr.", "İzmir", "東京", "R&D #1")),
    Category("code", ("1", "10", "0", "-1", "0.5", "2.25", "3+")),
)


def untrained(name, quantities=(), categories=(), module=None, classes=("no", "yes")):
    schema = Schema(
        label="y",
        classes=classes,
        sensitive=("sex",),
        combinations=(("f",), ("m",)),
        quantities=quantities,
        categories=categories,
    )
    model = build_model(name, schema, module=module)
    parameters = np.random.default_rng(3).normal(0, 0.3, model.size)
    return TrainedModel(schema, name, model, parameters, (0.8, 1.2, -0.3))


def assert_same_predictions(trained, frame):
    graph = to_onnx(trained)
    onnx.checker.check_model(graph, full_check=True)
    feed = {}
    for each in graph.graph.input:
        column, is_text = frame[each.doc_string], each.type.tensor_type.elem_type == 8
        column = column.cast(pl.String).fill_null("") if is_text else column.cast(pl.Float64)
        feed[each.name] = column.to_numpy()
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    prediction, score, probability = session.run(["prediction", "score", "probability"], feed)
    np.testing.assert_allclose(probability, trained.probability(frame), atol=1e-12, rtol=0)
    np.testing.assert_allclose(score, trained.scores(frame), atol=1e-12, rtol=0)
    assert prediction.tolist() == trained.predict(frame).tolist()
    return prediction


@pytest.mark.parametrize("name", ["additive", "logistic", "mlp"])
@pytest.mark.parametrize("parts", [(QUANTITIES, CATEGORIES), (QUANTITIES, ()), ((), CATEGORIES)])
@pytest.mark.parametrize("classes", [("no", "yes"), ("low", "middle", "high")])
def test_missing_extreme_unseen_and_misspelt_values_give_our_predictions(name, parts, classes):
    choices = {
        "age": [0.0, 17.5, 40.0, 90.0, None, np.nan, np.inf, -np.inf, 1e60, -1e200],
        "blood pressure": [1e9 + 0.3, 1e9 + 0.75, 0.0, None],
        "city": [
            *CATEGORIES[0].values,
            *(" new   YORK ", "New\u00a0York.", "ZÜRICH", "STRASSE", "JR", "jr..", "r&d #1"),
            *("NewYork", "York", "axb", "c", "Paris", "", "?", None),
        ],
        "code": [
            *CATEGORIES[1].values,
            *("1.0", "01", "+1", "1.", " 10.00", "-0", "-1.0", ".5", "0.50", "3", "100", None),
        ],
    }
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {key: [of[i] for i in random.integers(len(of), size=600)] for key, of in choices.items()}
    )
    trained = untrained(name, *parts, classes=classes)
    assert_same_predictions(trained, frame)
    assert len(assert_same_predictions(trained, frame.head(1))) == 1
    assert len(assert_same_predictions(trained, frame.head(0))) == 0


def test_columns_may_have_the_names_of_outputs_and_nodes():
    names = ["score", "score_", "prediction", "Unsqueeze0", "constant0"]
    trained = untrained("logistic", tuple(map(Quantity, names)))
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(50, 5)), names)
    assert set(assert_same_predictions(trained, frame)) == {"no", "yes"}


def test_categories_with_thousands_of_values_or_none():
    values = tuple(f"Postal district {number * 7919 % 10007}" for number in range(3000))
    trained = untrained("logistic", (), (Category("place", values), Category("empty", ())))
    frame = pl.DataFrame(
        {"place": [*values, *map(str.upper, values[::30]), "elsewhere"], "empty": "anything"}
    )
    assert_same_predictions(trained, frame)


def test_dates_are_days_since_1970():
    trained = untrained("mlp", (Quantity("seen", 19_000, 300, date=True),))
    frame = pl.DataFrame({"seen": [date(2021, 3, 4), date(2023, 12, 31), None]})
    assert_same_predictions(trained, frame)


def test_a_torch_module_is_refused():
    with pytest.raises(InputError, match=r"torch\.onnx\.export"):
        to_onnx(untrained("torch", QUANTITIES, module=torch.nn.Linear(3, 1)))


@pytest.mark.parametrize("name", ["additive", "logistic", "mlp"])
def test_every_row_of_adult_gets_our_prediction(name):
    settings = Settings(data=("adult",), model=name, method="fedavg", rounds=3)
    predictions = assert_same_predictions(simulate(settings).model, load_sites(settings).table)
    assert set(predictions) == {"<=50K", ">50K"}
