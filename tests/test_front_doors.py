"""The command, the estimator and the ONNX graph read a table in one way."""

import json
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime
import polars as pl
import pytest
from click.testing import CliRunner
from clinics import patients

from fairhold import FederatedClassifier, load
from fairhold.cli import main
from fairhold.estimator import DataWarning
from fairhold.export import to_onnx
from fairhold.schema.declared import read_schema
from fairhold.schema.encoding import encode_features

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUICK = {"method": "fedavg", "rounds": 2, "n_clients": 2}
VOCABULARIES = [
    ["$500", "$1,000", "$5,000+", "1000", "500.0", "$1000"],
    ["25%", "50%", "0.25", "n/a", "25 %", "Other."],
    ["042", "0042", "42", "042.0", "00042", " 0042"],
    ["007", "08", "9", "7", "8.0", "09", "+9", "07"],
    ["1", "2", "1,2", "1.2", "2,1", "1.20"],
    ["250.1", "250.10", "250.00", "250", "250.100", "1E3", "1000"],
    ["Zürich", "New York", "-0", "ZÜRICH", " new  york", "0", "0.0", ".0"],
    ["-1", "Exempt", "3", "-1.0", "exempt", "03", "-01"],
]


def run(command):
    done = CliRunner().invoke(main, command, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def by_onnx(model, columns):
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    feed = {each.name: columns[each.name] for each in session.get_inputs()}
    return session.run(["prediction", "score"], feed)


def generated(random, vocabularies, rows, classes):
    """A table as text, and the same as ONNX takes it."""
    amounts = np.where(random.random(rows) < 0.1, 9999, random.normal(1500, 300, rows).round(2))
    amounts[random.random(rows) < 0.05] = -1
    style = random.choice(["{}", "${:,.2f}", "{:.3f}"])
    fed = {
        f"c{i}": random.choice(words, rows).astype(object) for i, words in enumerate(vocabularies)
    }
    table = pl.DataFrame({name: list(map(str, cells)) for name, cells in fed.items()}).with_columns(
        amount=pl.Series([style.format(each) for each in amounts]),
        sex=pl.Series(random.choice(["f", "m"], rows)),
        y=pl.Series(random.choice(classes, rows)),
    )
    return table, fed | {"amount": amounts}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("classes", [("no", "yes"), ("2", "10", "high", "Low")])
def test_predict_the_loaded_estimator_and_onnx_agree_on_every_row(tmp_path, seed, classes):
    random, many = np.random.default_rng(seed), len(classes) > 2
    seen = [random.choice(words, 3, replace=False) for words in VOCABULARIES]
    generated(random, seen, 400, classes)[0].write_csv(tmp_path / "train.csv")
    table, fed = generated(random, VOCABULARIES, 300, classes)
    table.write_csv(tmp_path / "new.csv", separator=",\t"[seed % 2])
    coded = " ".join(f"--categorical c{index}" for index in range(len(seen)))
    model = ("additive", "logistic", "mlp")[seed % 3]
    run(
        f"train {tmp_path / 'train.csv'} --label y --sensitive sex {coded} --missing=-1 "
        f"--missing c7=Exempt --model {model} --method fedavg --rounds 2 --clients 2 "
        f"--out {tmp_path} {'--multiclass' * many}"
    )
    run(f"predict {tmp_path} {tmp_path / 'new.csv'} --out {tmp_path / 'answers.csv'}")
    answers = pl.read_csv(tmp_path / "answers.csv", schema_overrides={"prediction": pl.String})
    estimator = FederatedClassifier.load(tmp_path)
    names = [f"probability_{each}" for each in classes] if many else ["score"]
    scores = answers.select(names).to_numpy().squeeze()
    columns = [estimator.classes_.tolist().index(each) for each in classes] if many else 1
    assert answers[names[0]].n_unique() > 250
    others = [by_onnx(load(tmp_path), fed)]
    others += [
        (estimator.predict(X), estimator.predict_proba(X)[:, columns])
        for X in (table, table.to_pandas())
    ]
    for prediction, score in others:
        np.testing.assert_allclose(score, scores, atol=1e-6)
        assert prediction.tolist() == answers["prediction"].to_list()


def test_a_schema_of_format_1_still_finds_the_categories_that_it_named_as_numbers(tmp_path):
    fields = json.loads((Path(__file__).parent / "fixtures/version-1/schema.json").read_text())
    category = {"name": "plan", "values": ["0.25", "42", "1000", "$5,000+"]}
    (tmp_path / "old.json").write_text(
        json.dumps(fields | {"quantities": [], "categories": [category]})
    )
    schema = read_schema(tmp_path / "old.json")
    cells = pl.DataFrame({"plan": ["25%", "0042", "$1,000", "$5,000+", "1e3", "7"]})
    assert encode_features(cells, schema).codes.ravel().tolist() == [0, 1, 2, 3, 2, 4]
    assert msgspec.json.decode(msgspec.json.encode(schema), type=type(schema)) == schema


ROWS = patients(400).with_columns(smoker=pl.Series(["Yes", "No"] * 200))
X = ROWS.select("height", "marker", "smoker")


@pytest.mark.parametrize(
    "change",
    [
        (pl.col("smoker") == "Yes").cast(int),
        pl.col("smoker").str.head(1),
        pl.col("height") / 2.54,
        pl.lit(None).alias("marker"),
    ],
)
def test_the_estimator_warns_of_whatever_predict_notes(tmp_path, change):
    model = FederatedClassifier(**QUICK).fit(X, ROWS["ill"], sensitive_features=ROWS["sex"])
    model.save(tmp_path)
    X.with_columns(change).write_csv(tmp_path / "new.csv")
    with pytest.warns(DataWarning) as caught:
        model.predict(X.with_columns(change))
    said = run(f"predict {tmp_path} {tmp_path / 'new.csv'} --out {tmp_path / 'answers.csv'}").output
    (warning,) = caught
    assert str(warning.message) in " ".join(said.split())


def test_a_finding_in_training_reaches_the_warnings_and_the_report(tmp_path):
    inches = pl.when(ROWS["site"] == "west").then(pl.col("height") / 2.54).otherwise("height")
    with pytest.warns(DataWarning, match="'height' averages .* at 'west'"):
        model = FederatedClassifier(**QUICK).fit(
            X.with_columns(inches),
            ROWS["ill"],
            sensitive_features=ROWS["sex"],
            clients=ROWS["site"],
        )
    model.write_report(tmp_path / "report.html")
    assert "likely difference of units" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("dtype", [float, int, object])
def test_masked_values_are_missing(dtype):
    numbers = X.drop("smoker").to_numpy().round()
    hidden = np.arange(numbers.size).reshape(numbers.shape) % 7 == 0
    masked = np.ma.array(np.where(hidden, 5, numbers).astype(dtype), mask=hidden)
    blank = np.where(hidden, np.nan, numbers)
    first, second = (
        FederatedClassifier(**QUICK).fit(each, ROWS["ill"], sensitive_features=ROWS["sex"])
        for each in (masked, blank)
    )
    np.testing.assert_array_equal(first.predict_proba(masked), second.predict_proba(blank))
    with pytest.raises(ValueError, match="masked"):
        first.fit(
            blank, np.ma.array(ROWS["ill"], mask=hidden[:, 0]), sensitive_features=ROWS["sex"]
        )


def test_sample_weight_is_the_weight_column():
    weights = np.where(ROWS["ill"] == "yes", 5.0, 1.0)
    given, named, neither = (
        FederatedClassifier(n_clients=2, max_gap=1, **parameters).fit(
            rows, ROWS["ill"], sensitive_features=ROWS["sex"], **arguments
        )
        for rows, parameters, arguments in [
            (X, {}, {"sample_weight": weights}),
            (X.with_columns(w=weights), {"weight": "w"}, {}),
            (X, {}, {}),
        ]
    )
    np.testing.assert_array_equal(given.predict_proba(X), named.predict_proba(X))
    assert (given.predict(X) == "yes").mean() > (neither.predict(X) == "yes").mean() + 0.1


def test_groups_of_a_categorical_type_are_compared_between_sites_too():
    words = pl.col("sex").replace({"F": "Female", "M": "Male"})
    rows = ROWS.with_columns(sex=pl.when(pl.col("site") < "o").then(words).otherwise("sex"))
    model = FederatedClassifier(sensitive="sex=Female", client_column="site")
    with pytest.raises(ValueError, match="Code it alike"):
        model.fit(rows.drop("ill").cast({"sex": pl.Categorical}), rows["ill"])
