import hashlib
from pathlib import Path

import pytest
from clinics import patients, train_on
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from fairhold import Settings, load, load_result
from fairhold.report import render_card, render_report, wording
from fairhold.report.charts import Axis
from fairhold.report.inputs import inputs
from fairhold.report.repeat import command_line
from fairhold.result import About

shares = st.floats(0, 1)


@pytest.fixture(scope="module")
def run():
    return train_on(patients())


@given(shares, shares)
def test_rounding_never_flatters(value, target):
    assert value - 1e-12 <= float(wording.at_most(value)) < value + 1.001e-3
    if value > target:
        assert float(wording.figure(value, target)) > target


@given(st.lists(st.floats(0, 5000), min_size=1))
def test_an_axis_covers_its_values_with_a_few_ticks(values):
    axis = Axis.covering("", values)
    assert 2 <= len(axis.ticks) <= 9
    assert all(0 <= axis.place(value, 0, 100) <= 100 for value in values)


def test_an_undefined_gap_is_not_shown_as_zero():
    rows = patients()
    rows = rows.filter((rows["sex"] == "M") | (rows["ill"] == "no"))
    run = train_on(rows, metric="equal-opportunity")
    page = render_report(run.result, run.model)
    assert "gap is undefined, and could be up to 1.000" in page
    assert "undefined, which is not 0" in page


def test_the_report_has_its_parts_in_order_with_counts_and_intervals(run):
    page = render_report(run.result, run.model)
    parts = ["Verdict", "each group is", "fairness cost", "by round", "The clients<", "repeat this"]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)
    for group in run.result.evaluation.attributes["sex"].groups:
        rate = group.positive_rate
        assert f"{rate.count} of {rate.rows}" in page
        assert f"{rate.value:.1%} ({100 * rate.interval[0]:.0f} to " in page


def test_the_report_names_its_model(run, tmp_path):
    run.model.save(tmp_path / "model")
    digest = hashlib.sha256((tmp_path / "model").read_bytes()).hexdigest()
    assert digest in render_report(run.result, run.model)


def test_no_target_is_never_called_certified():
    run = train_on(patients(), max_gap=1)
    page = render_report(run.result, run.model)
    assert run.result.estimate > 0.2
    assert "Verdict: no target" in page
    assert "target is met" not in page


def test_a_certificate_that_trusts_everyone_says_so(run):
    result = replace(run.result, verdict="certified", tolerate=0, bound=0.01, new_bound=0.04)
    assert wording.headline(result).endswith("for new people like them, if no client lies")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"verdict": "unverified", "bound": 0.04}, "but is not shown for new people"),
        ({"verdict": "unverified", "rests_on": ["east"]}, "only if the reports of east are false"),
        ({"verdict": "unverified", "estimate": None}, "too few rows"),
        ({"verdict": "unverified"}, "only if the clients' reports are true"),
        ({"verdict": "certified", "reference": "r.csv"}, "like those in the reference rows"),
        ({"verdict": "certified", "population": "p.csv"}, "at the given population shares"),
    ],
)
def test_the_headline_says_what_the_verdict_rests_on(run, changes, words):
    anchors = {key: changes[key] for key in changes.keys() & {"reference", "population"}}
    fields = {"bound": 0.2, "rests_on": []} | {k: v for k, v in changes.items() if k not in anchors}
    result = replace(run.result, **fields, settings=replace(run.result.settings, **anchors))
    assert words in wording.headline(result)


def test_both_prices_are_given_with_the_ways_to_lower_distrust(run):
    prices = {"accuracy": 0.8, "trusting_accuracy": 0.82, "unconstrained_accuracy": 0.85}
    fairness, distrust, ways = wording.costs(replace(run.result, **prices))
    assert "Fairness cost 3.0 points" in fairness
    assert "Distrust cost 2.0 points" in distrust
    assert all(flag in ways for flag in ("--reference", "--trust", "--population", "--tolerate"))


def test_a_result_of_format_1_claims_nothing_of_new_people_and_shows_no_narrower_case():
    folder = Path(__file__).parents[1] / "fixtures" / "version-1"
    result = replace(load_result(folder / "result.json"), verdict="certified", bound=0.05)
    assert wording.headline(result) == "The fairness target is met on the training rows"
    for page in (render_report(result, load(folder)), render_card(result, load(folder))):
        assert "For new people" not in page
        assert "arrower" not in page


def test_a_flag_that_is_off_is_repeated_as_off():
    assert "--no-certify" in command_line(Settings(data=("adult",), certify=False))


def test_every_input_is_named_with_its_weight():
    trained = train_on(patients(), model="logistic").model
    found = {each.name: each for each in inputs(trained)}
    weights = dict(zip(trained.schema.feature_names, trained.parameters, strict=False))
    assert set(found) == {"height", "marker", "pain"}
    assert found["marker"].curve[-1] - found["marker"].curve[0] == pytest.approx(
        4 * weights["marker"], abs=1e-3
    )
    pain = dict(found["pain"].weights)
    assert pain["sharp"] - pain["dull"] == pytest.approx(
        weights["pain=sharp"] - weights["pain=dull"], abs=1e-3
    )


def test_names_stay_text_in_a_model_card():
    run = train_on(patients(groups=("[a](b)", "<i>|*")))
    card = render_card(replace(run.result, about=About(purpose="# One\n\nTwo")), run.model)
    html = MarkdownIt("commonmark").enable("table").render(card)
    assert {"<td>[a](b)</td>", "<td>&lt;i&gt;|*</td>", "<p># One</p>", "<p>Two</p>"} <= set(
        html.splitlines()
    )


def test_a_networks_inputs_are_named_without_weights():
    run = train_on(patients(), model="mlp", method="fedavg", rounds=2)
    assert "height, marker, pain. In this model" in render_report(run.result, run.model)
