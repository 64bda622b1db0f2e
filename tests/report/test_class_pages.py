"""Runs and audits of three classes, from the table to the pages."""

import re

import numpy as np
import polars as pl
import pytest
from clinics import patients, train_on
from fairlearn.metrics import demographic_parity_difference, demographic_parity_ratio
from msgspec.structs import replace
from sklearn.metrics import recall_score

from fairhold import audit, load_result
from fairhold.auditing import posing
from fairhold.auditing.server import conclude
from fairhold.auditing.site import score
from fairhold.cli.summary import show_audit, show_run
from fairhold.errors import InputError
from fairhold.outputs import write_run
from fairhold.report import curve, render_card, render_report
from fairhold.report.cautions import cautions
from fairhold.tables.cells import Columns

CLASSES = ["<b>mild", "severe", "well"]
YES_OR_NO = re.compile(r"\b(yes|yeses|commoner|threshold|log-odds|AUC)\b")
QUICK = {"multiclass": True, "method": "fedavg", "model": "logistic", "rounds": 15}


def graded(rows=2400, seed=0):
    grade = pl.when(pl.col("ill") == "no").then(2).otherwise((pl.col("marker") > 2).cast(int))
    return patients(rows, seed).with_columns(ill=grade.replace_strict(dict(enumerate(CLASSES))))


@pytest.fixture(scope="module")
def run():
    return train_on(graded(), **QUICK)


def text_of(page):
    return re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.S)


def test_a_runs_pages_name_each_class_and_the_widest_gap_and_never_a_yes(run, tmp_path, capsys):
    write_run(run, tmp_path)
    assert load_result(tmp_path).evaluation == run.result.evaluation
    show_run(run, tmp_path)
    page, classes = render_report(run.result, run.model), run.result.evaluation.by_class
    assert "<b>mild" not in page
    widest = max(classes, key=lambda name: classes[name].attributes["sex"].gaps["spd"])
    for text in (text_of(page), render_card(run.result, run.model), capsys.readouterr().out):
        assert f"widest for “{widest}”" in text
        assert all(f"{each.recall.value:.1%}" in text for each in classes.values())
        assert not YES_OR_NO.search(text)
        assert "mpact" not in text


def test_a_curve_has_no_column_of_two_classes(run):
    headings, (row,) = curve.readable([run.result])
    assert "Mean recall" in headings
    assert "undefined" not in row
    assert not YES_OR_NO.search(text_of(curve.render_curve([run.result], "ill")))


def test_without_groups_a_class_of_a_few_held_out_people_is_in_no_count():
    rare = pl.when(pl.int_range(pl.len()) < 14).then(pl.lit("rare")).otherwise("ill")
    run = train_on(graded().with_columns(ill=rare), sensitive=(), tolerate=0, **QUICK)
    held_out, training = run.result.evaluation, run.result.training
    assert 0 < 14 - training.by_class["rare"].recall.rows < 5
    assert (held_out.by_class["rare"].recall.rows, held_out.rows + training.rows) == (0, 2400)
    assert list(run.result.evaluation.confusion) == CLASSES
    assert "A class with too few rows is left out." in render_report(run.result, run.model)


def test_a_class_that_the_model_seldom_finds_is_named(run):
    rows = graded(seed=1).with_columns(ill=pl.col("ill").replace({"well": "severe"}))
    said = cautions(audit(run.model, rows.filter(pl.col("marker") < 1.5)))["Take care"]
    assert any("finds under 25% of those whose class is 'severe'" in each for each in said)


def test_an_audit_equals_the_figures_of_the_pooled_rows(run, tmp_path, capsys):
    rows, second = graded(seed=1), train_on(graded(), drop=("marker",), **QUICK).model
    out = [tmp_path / name for name in ("a.html", "a.md", "a.json")]
    options = {"client_column": "site", "favourable": "well", "min_ratio": 0.8}
    found = audit(run.model, rows, compare=second, trained=run.result, out=out, **options)

    labels, sex = rows["ill"].to_numpy(), {"sensitive_features": rows["sex"].to_numpy()}
    answers, others = (np.asarray(each.predict(rows)) for each in (run.model, second))
    gap = max(demographic_parity_difference(labels == k, answers == k, **sex) for k in CLASSES)
    assert (found.estimate, found.gaps["sex"]) == pytest.approx((gap, gap))
    assert (found.verdict, found.bound > gap) == ("missed", True)
    ratio = demographic_parity_ratio(labels == "well", answers == "well", **sex)
    assert found.evaluation.attributes["sex"].disparate_impact == pytest.approx(ratio)
    recalls = [each.recall.value for each in found.evaluation.by_class.values()]
    assert recalls == pytest.approx(recall_score(labels, answers, average=None))
    assert found.comparison.changed.value == pytest.approx(np.mean(answers != others))
    gain = np.mean(others == labels) - np.mean(answers == labels)
    assert found.comparison.accuracy_gain == pytest.approx(gain)
    assert "Recall of severe" in [each.name for each in found.drift]
    show_audit(found, ())
    for text in (text_of(out[0].read_text()), out[1].read_text(), capsys.readouterr().out):
        assert "Impact ratio" in text
        assert not YES_OR_NO.search(text)

    unlabelled = audit(run.model, rows.drop("ill"), out=out)
    assert (unlabelled.estimate, unlabelled.evaluation.rows) == (pytest.approx(gap), len(rows))
    assert "Recall" not in out[1].read_text()


def test_a_site_whose_answers_do_not_add_up_to_its_rows_is_refused(run):
    question = posing.of_models({}, {"the model": run.model})
    honest = score(question, Columns(graded()), [run.model], names=("a",)).answers()["a"]
    fewer = replace(honest, fields=honest.fields | {"positives": honest.fields["positives"] // 2})
    found = conclude(question, {"a": honest, "b": honest, "c": honest, "d": fewer}, [run.model])
    assert found.absent == {"d": "no rows could have given its counts"}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"positive": "well"}, "only for two classes"), ({"min_ratio": 0.8}, "--favourable")],
)
def test_an_audit_refuses_what_needs_one_class_to_stand_out(run, options, message):
    with pytest.raises(InputError, match=message):
        audit(run.model, graded(), **options)


def test_a_class_that_is_too_rare_to_compare_is_named_and_nobody_gets_it():
    rare = pl.when(pl.int_range(pl.len()) % 80 == 0).then(pl.lit("rare")).otherwise("ill")
    run = train_on(graded().with_columns(ill=rare), metric=("equal-opportunity",), **QUICK)
    assert "too few of 'rare'." in " ".join(cautions(run.result)["It leaves out"])
    assert re.search(r"\| rare \| \S+ \| 0\.0% \|", render_card(run.result, run.model))


def test_a_miss_is_explained_where_the_largest_gap_is_undefined(run):
    rows = graded(seed=1).filter(pl.col("ill") != "severe")
    found = audit(run.model, rows, metric=("equal-opportunity",), max_gap=0.001)
    assert (found.verdict, found.estimate) == ("missed", None)
    assert "can be compared already miss" in render_card(found, run.model)


def test_the_verdict_does_not_speak_for_a_class_that_was_left_out():
    alone = (pl.col("site") == "west") & (pl.col("sex") == "F") & (pl.col("marker") > 1)
    rows = graded().with_columns(ill=pl.when(alone).then(pl.lit("local")).otherwise("ill"))
    run = train_on(rows, **QUICK)
    assert "local" not in run.model.schema.classes
    assert "one of the model's classes" in " ".join(cautions(run.result)["It leaves out"])
