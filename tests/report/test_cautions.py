import polars as pl
import pytest
from clinics import patients, train_on
from msgspec.structs import replace

from fairhold.data.sites import sites_from_frame
from fairhold.report import wording
from fairhold.report.cautions import cautions

ROW = pl.int_range(pl.len())


@pytest.fixture(scope="module")
def run():
    return train_on(patients())


def said(result, inputs=()):
    return " ".join(text for each in cautions(result, inputs).values() for text in each)


def with_group(rows):
    return patients().with_columns(sex=pl.when(rows).then(pl.lit("X")).otherwise("sex"))


def test_a_held_out_gap_over_the_target_is_pointed_out(run):
    def at(target):
        settings = replace(run.result.settings, max_gap=target)
        return said(replace(run.result, verdict="certified", settings=settings))

    gap = run.result.gaps["sex"]
    assert "On the held-out rows the gap by sex" in at(0.99 * gap)
    assert "On the held-out rows" not in at(gap)


def test_a_model_that_is_no_better_than_a_constant_is_pointed_out(run):
    evaluation = replace(run.result.evaluation, majority_accuracy=run.result.accuracy)
    assert "no more accurate" in said(replace(run.result, evaluation=evaluation))
    assert "no more accurate" not in said(run.result)


def test_a_constant_model_is_pointed_out():
    result = train_on(patients(), method="constant").result
    assert result.estimate == 0
    assert "everyone the same answer" in said(result)


def test_rows_in_no_group_are_counted_beside_the_verdict():
    rows = patients().with_columns(sex=pl.when(ROW >= 400).then("sex"))
    assert "no value for sex: 400 of the 1,600 training" in said(train_on(rows, holdout=0).result)


def test_noise_is_not_taken_for_rows_in_no_group():
    result = train_on(patients(), privacy_epsilon=3).result
    assert "no value for" not in said(result)


@pytest.mark.parametrize(
    ("held_out", "caution"),
    [(True, "no training rows, or too few to report on: 'X'"), (False, "no held-out rows of 'X'")],
)
def test_a_group_on_one_side_of_the_split_is_named(run, held_out, caution):
    side = sites_from_frame(patients(), run.result.settings).held_out == held_out
    assert caution in said(train_on(with_group(ROW.is_in(side.nonzero()[0][::9].tolist()))).result)


def test_a_small_group_is_named_with_its_rate():
    run = train_on(with_group(ROW < 30), holdout=0)
    rate = (run.model.predict(patients().head(30)) == "yes").mean()
    assert f"'X' ({rate:.1%} of 30 get a yes)" in said(run.result)


def test_a_group_at_one_client_may_be_another_spelling():
    result = train_on(with_group((pl.col("site") == "east") & (ROW < 800))).result
    assert "At most 1 client reported on 'X'" in said(result)


def test_inputs_that_may_be_protected_traits_are_named(run):
    inputs = ["height", "Ethnicity", "patientSex", "average_wage", "RAC1P"]
    assert "include 'Ethnicity', 'patientSex', 'RAC1P', which" in said(run.result, inputs)


def test_parity_that_opens_another_gap_says_so():
    assert "closing one gap opens another" in said(train_on(patients(8000)).result)


def test_a_model_that_flags_almost_nobody_is_offered_an_operating_point():
    rows = patients(6000).drop("marker", "pain").filter((pl.col("ill") == "no") | (ROW % 6 == 0))
    assert "--select" in said(train_on(rows).result)
    assert "almost nobody" not in said(train_on(rows, select=0.2).result)


def test_a_verdict_that_rests_on_false_shares_shows_the_gap_without_them(tmp_path):
    (tmp_path / "shares.csv").write_text("sex,ill,share\nF,no,2\nF,yes,3\nM,no,3\nM,yes,2")
    result = train_on(patients(), population=str(tmp_path / "shares.csv")).result
    gap = result.training.attributes["sex"].gaps["spd"]
    assert gap > 0.15
    assert "population shares are true" in wording.headline(result)
    assert wording.verdict(result).startswith("At the given population shares")
    assert f"without the population shares, the gap by sex is {gap:.3f}, which is over" in said(
        result
    )


def test_a_gap_that_a_doubted_client_hides_from_the_estimate_is_shown(run):
    training = train_on(patients(), max_gap=1).result.training
    result = replace(run.result, verdict="unverified", rests_on=["east"], training=training)
    assert wording.verdict(result).startswith("Without east")
    assert "On all the training rows the gap by sex is 0." in said(result)
