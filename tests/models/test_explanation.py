"""Contributions, reasons, shapes and coefficients all describe the logit that the model gives."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from fairhold.models import build_model
from fairhold.models.explanation import Explanation, explain_classes, reasons
from fairhold.schema.definition import Category, Quantity, Schema
from fairhold.schema.encoding import encode_features

QUANTITIES = (
    Quantity("age", 40, 12),
    Quantity("debt", 500, 2000, indicator=True, missing_share=0.1),
    Quantity("joined", 18000, 400, date=True),
)
CATEGORIES = (
    Category("home", ("own", "rent"), (0.5, 0.4)),
    Category("job", ("a", "b", "c"), (0.2, 0.3, 0.5)),
)
PEOPLE = pl.DataFrame(
    {
        "home": ["own", "Rent", "boat", None],
        "job": ["a", "b", "c", "a"],
        "age": [18, 40, 67, 35],
        "debt": [0, 12000, None, 350],
        "joined": [date(2019, 4, day) for day in (1, 9, 20, 30)],
    }
)


def explained(name, quantities=QUANTITIES, categories=CATEGORIES):
    groups = {"sensitive": ("g",), "combinations": (("a",), ("b",))}
    schema = Schema(label="y", quantities=quantities, categories=categories, **groups)
    model = build_model(name, schema)
    return Explanation(schema, model, np.random.default_rng(0).normal(0, 0.5, model.size))


def logits(explanation, frame):
    features = encode_features(frame, explanation.schema)
    return explanation.model.logits(explanation.parameters, features)


@pytest.fixture(params=["additive", "logistic"])
def name(request):
    return request.param


@pytest.mark.parametrize("parts", [(QUANTITIES, CATEGORIES), (QUANTITIES, ()), ((), CATEGORIES)])
def test_contributions_sum_to_the_logit(name, parts):
    explanation = explained(name, *parts)
    total = explanation.contributions(PEOPLE).sum_horizontal() + explanation.baseline
    np.testing.assert_allclose(total, logits(explanation, PEOPLE), atol=1e-12)


@pytest.mark.parametrize("column", ["age", "debt", "home", "job"])
def test_a_shape_is_how_the_logit_moves_with_its_column(name, column):
    explanation = explained(name)
    shape = explanation.shapes()[column]
    varied = PEOPLE[[0] * len(shape)].with_columns(shape["value"].alias(column))
    rest = logits(explanation, varied) - shape["contribution"].to_numpy()
    assert np.ptp(rest) < 1e-5
    found = explanation.contributions(varied)[column]
    np.testing.assert_allclose(found, shape["contribution"], atol=1e-5)


def test_shapes_are_in_the_tables_units(name):
    shapes = explained(name).shapes()
    assert 0 in shapes["debt"]["value"].to_list()
    assert shapes["joined"]["value"].min() < date(2019, 4, 14) < shapes["joined"]["value"].max()


def test_coefficients_give_the_logit_from_raw_values(name):
    explanation = explained(name, QUANTITIES[:1], CATEGORIES[1:])
    names, weights, intercept = explanation.coefficients()
    weight = dict(zip(names, weights, strict=True))
    expected = intercept + 67 * weight["age"] + weight["job=c"]
    for each in names:
        if each.startswith("age in ("):
            low, high = map(float, each[8:-1].split(","))
            expected += weight[each] * (low < 67 <= high)
    assert logits(explanation, PEOPLE)[2] == pytest.approx(expected, abs=1e-6)


def test_reasons_on_a_worked_example():
    blank = explained("logistic", QUANTITIES[:2], CATEGORIES[:1])
    # Age, debt, debt missing, own, rent, other, intercept. The mean term of home is -0.2.
    both = explain_classes(blank.schema, blank.model, np.array([1, -1, -2, 0.4, -1, 0, 5]))
    assert reasons(both, PEOPLE[:3], 4, favourable=1).rows() == [
        ("age = 18", None, None, None),
        ("debt = 12000", "home = Rent", None, None),
        ("debt is missing", None, None, None),
    ]
    assert reasons(both, PEOPLE[2:3], 2, favourable=0).rows() == [("age = 67", "home = boat")]


def three_classes(name, quantities):
    schema = replace(explained(name, quantities, CATEGORIES[:1]).schema, classes=("a", "b", "c"))
    return schema, build_model(name, schema)


def test_each_classs_contributions_sum_to_its_logit_less_the_mean(name):
    schema, model = three_classes(name, QUANTITIES)
    parameters = np.random.default_rng(0).normal(size=model.size)
    found = [
        each.contributions(PEOPLE).sum_horizontal() + each.baseline
        for each in explain_classes(schema, model, parameters)
    ]
    expected = model.logits(parameters, encode_features(PEOPLE, schema))
    np.testing.assert_allclose(found, expected - expected.mean(axis=0), atol=1e-12)


@pytest.mark.parametrize(
    ("favourable", "expected"),
    [
        (None, ("age = 64", None)),  # a over b
        (0, ("home = own", None)),  # b over a
        (1, ("age = 64", None)),  # a over b
        (2, ("age = 64", "home = own")),  # a over c
    ],
)
def test_reasons_among_three_classes_on_a_worked_example(favourable, expected):
    schema, model = three_classes("logistic", QUANTITIES[:1])
    # Rows for age, own, rent, other and the intercept. The row's logits are 2, 1 and -1.
    table = np.array([[1, 0, 0], [0, 1, -1], [0, 0, 0], [0, 0, 0], [0, 0, 0]], float)
    row = pl.DataFrame({"age": [64], "home": ["own"]})
    explanations = explain_classes(schema, model, table.ravel())
    assert reasons(explanations, row, 2, favourable).rows() == [expected]
