import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from click.testing import CliRunner
from clinics import patients
from fairlearn.metrics import demographic_parity_difference
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

from fairhold import FederatedClassifier, InputError, Settings, load
from fairhold.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS = patients()
X, y, sex, site = ROWS.select("height", "marker", "pain"), ROWS["ill"], ROWS["sex"], ROWS["site"]
NUMBERS = X.drop("pain").to_numpy()


def fit(X=X, y=y, groups=sex, clients=site, **parameters):
    return FederatedClassifier(**parameters).fit(X, y, sensitive_features=groups, clients=clients)


@pytest.fixture(scope="module")
def fitted():
    return fit()


class WithGroups(FederatedClassifier):
    """scikit-learn's checks pass no sensitive features, and `fit` refuses to go without."""

    def fit(self, X, y):
        rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        return super().fit(X, y, sensitive_features=np.arange(rows) % 2)


@estimator_checks.parametrize_with_checks([WithGroups(n_clients=1, max_gap=1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_scikit_learns_check_of_column_names():
    estimator = WithGroups(n_clients=1, max_gap=1)
    estimator_checks.check_dataframe_column_names_consistency("WithGroups", estimator)


def test_every_setting_is_a_parameter():
    renamed = {"n_clients": "clients", "random_state": "seed"}
    parameters = {
        renamed.get(name, name) for name in inspect.signature(FederatedClassifier).parameters
    }
    assert parameters == set(Settings.__struct_fields__) - {
        "data",
        "label",
        "encoding",
        "multiclass",
        "classes",
    }


def test_the_gap_that_it_reports_is_the_one_fairlearn_measures(fitted):
    def gap(model):
        predicted = model.predict(X) == "yes"
        return demographic_parity_difference(
            y == "yes", predicted, sensitive_features=sex.to_list()
        )

    assert gap(fitted) == pytest.approx(fitted.result_.gaps["sex"])
    assert gap(fitted) < 0.06 < 0.2 < gap(fit(max_gap=1))
    assert fitted.score(X, y) == pytest.approx(fitted.result_.accuracy)


def test_it_gives_the_command_lines_model_and_loads_its_folder(fitted, tmp_path):
    ROWS.write_parquet(tmp_path / "t.parquet")
    flags = "--label ill --sensitive sex --client-column site --holdout 0"
    CliRunner().invoke(main, f"train {tmp_path / 't.parquet'} {flags} --out {tmp_path}")
    np.testing.assert_array_equal(load(tmp_path).parameters, fitted.model_.parameters)
    np.testing.assert_array_equal(
        FederatedClassifier.load(tmp_path).predict(ROWS), fitted.predict(X)
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table.to_pandas(),
        lambda table: table.to_pandas().convert_dtypes(),
        lambda table: table.to_pandas().astype(object),
        lambda table: table.to_pandas().set_axis(range(len(table), 0, -1)),
        lambda table: table.to_numpy(),
        lambda table: table.to_numpy().tolist(),
    ],
)
def test_every_kind_of_table_gives_one_model(convert):
    holes = X.with_columns(pl.when(pl.int_range(pl.len()) % 9 > 0).then(pl.col("marker", "pain")))
    model = fit(*map(convert, (holes, y, sex, site)))
    expected = fit(holes).predict_proba(holes)
    np.testing.assert_allclose(model.predict_proba(convert(holes)), expected, atol=1e-6)


def test_pandas_categories_dates_and_booleans_keep_their_kinds():
    table = pd.DataFrame(
        {
            "ward": pd.Categorical(np.arange(len(y)) % 3),
            "seen": pd.date_range("2020", periods=len(y), tz="UTC"),
            "high": pd.array([None, *(NUMBERS[1:, 1] > 1)], "boolean"),
        }
    )
    schema = fit(table).model_.schema
    assert [(each.name, each.values) for each in schema.categories] == [("ward", ("0", "1", "2"))]
    assert [(each.name, each.date) for each in schema.quantities] == [
        ("seen", True),
        ("high", False),
    ]


@pytest.mark.parametrize("classes", [(False, True), (-1, 1), (2, 7), (0.0, 1.0), ("-", "+")])
def test_classes_keep_their_types_through_a_save(classes, fitted, tmp_path):
    labels = np.array(classes)[(y == "yes").to_numpy().astype(int)]
    model = fit(NUMBERS, labels, positive=classes[1])
    model.save(tmp_path)
    loaded = FederatedClassifier.load(tmp_path)
    assert loaded.predict(NUMBERS).dtype == labels.dtype
    assert loaded.score(NUMBERS, labels) > 0.7
    np.testing.assert_array_equal(loaded.predict_proba(NUMBERS), model.predict_proba(NUMBERS))
    likeliest = loaded.classes_[loaded.predict_proba(NUMBERS).argmax(axis=1)]
    np.testing.assert_array_equal(likeliest, model.predict(NUMBERS))
    with pytest.raises(InputError, match="overwrite"):
        fitted.save(tmp_path)


def test_several_columns_are_intersected_as_in_fairlearn():
    groups = pl.DataFrame([sex, (X["height"] > 170).alias("tall")])
    assert list(fit(groups=groups).result_.gaps) == ["sex", "tall", "sex & tall"]
    assert list(fit(groups=groups, intersections=False).result_.gaps) == ["sex", "tall"]


def test_columns_of_x_can_be_named_instead(fitted):
    named = FederatedClassifier(sensitive="sex", client_column="site").fit(ROWS.drop("ill"), y)
    repeated = fit(ROWS)
    for model in (named, repeated):
        np.testing.assert_array_equal(model.model_.parameters, fitted.model_.parameters)
    assert "'site', 'sex', 'ill'" in repeated.result_.notes[0]


def test_a_pipeline_in_a_grid_search_with_metadata_routing():
    encode = make_column_transformer((OneHotEncoder(), ["pain"]), remainder=StandardScaler())
    grid = {"federatedclassifier__max_gap": np.array([0.02, 1])}
    search = GridSearchCV(make_pipeline(encode, FederatedClassifier()), grid, cv=2)
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X.to_pandas(), y.to_pandas(), sensitive_features=sex, clients=site)
    assert search.best_params_ == {"federatedclassifier__max_gap": 1}
    assert search.best_estimator_[-1].result_.clients[0].name == "east"


def test_cross_validation_without_routing():
    scores = cross_val_score(FederatedClassifier(), X, y, params={"sensitive_features": sex}, cv=2)
    assert scores.min() > 0.7


def test_a_missed_target_is_a_warning():
    with pytest.warns(ConvergenceWarning, match="could be up to"):
        fit(method="fedavg", rounds=3)


def test_the_report_is_written(fitted, tmp_path):
    fitted.write_report(tmp_path / "report.html")
    assert "1,600 training rows" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"groups": None}, "sensitive_features"),
        ({"groups": sex[:5]}, "inconsistent numbers"),
        ({"groups": site}, "distinct names"),
        ({"clients": np.ones((len(y), 2))}, "one column"),
        ({"y": np.arange(len(y)) % 101}, "limit is 100"),
        ({"y": np.array(["1", "01", "2", "3"] * 400)}, "read as one value"),
        ({"y": [None, *y[1:]]}, "missing"),
        ({"positive": "maybe"}, "not one of"),
        ({"max_gap": -1}, "max_gap"),
    ],
)
def test_bad_input_is_explained(changes, cause):
    with pytest.raises(ValueError, match=cause):
        fit(**changes)


def test_groups_given_to_fit_count_beside_those_named_in_the_parameters():
    model = fit(sensitive="height=170..")
    assert list(model.result_.gaps) == ["height=170..", "sex"]
    assert model.model_.schema.columns == ("marker", "pain")
    assert list(fit(sensitive="sex=F").result_.gaps) == ["sex=F"]


def test_clients_are_given_one_way_only():
    with pytest.raises(InputError, match="either clients="):
        fit(X.with_columns(ward=site), client_column="ward")


@pytest.mark.parametrize("classes", [("NA", "EU"), ("a", "A")])
def test_classes_that_a_table_cannot_tell_apart_are_refused(classes):
    with pytest.raises(InputError, match="would read as one value, or as missing"):
        fit(y=np.where(y == "yes", *classes))


def test_no_groups_must_be_asked_for(tmp_path):
    x = np.random.default_rng(0).normal(size=(800, 2))
    y = x[:, 0] > 0
    with pytest.raises(ValueError, match="sensitive=False"):
        FederatedClassifier().fit(x, y)
    with pytest.raises(ValueError, match="no sensitive_features"):
        FederatedClassifier(sensitive=False).fit(x, y, sensitive_features=x[:, 1] > 0)
    model = FederatedClassifier(sensitive=False, n_clients=4).fit(x, y)
    assert model.result_.verdict == "unmeasured" and model.score(x, y) > 0.9
    model.save(tmp_path / "run")
    assert FederatedClassifier.load(tmp_path / "run").sensitive is False


def test_a_dash_among_many_classes_keeps_its_rows():
    x = np.random.default_rng(0).normal(size=(900, 2))
    grade = np.array(["-", "low", "top"])[np.digitize(x.sum(axis=1), [-0.5, 0.5])]
    model = FederatedClassifier(sensitive=False, n_clients=3, model="logistic").fit(x, grade)
    assert model.result_.evaluation.rows == len(x)
    assert model.score(x, grade) > 0.9
