"""An audit's sentences must agree with each other, and with what was withheld."""

import polars as pl
import pytest
from clinics import patients, train_on
from msgspec.structs import replace

from fairhold.auditing.local import audit, audit_scores, of_training_rows
from fairhold.report import figures, wording
from fairhold.report.cautions import cautions

ROW = pl.int_range(pl.len())
ROWS = pl.DataFrame({"sex": ["F", "M"] * 1000}).with_columns(
    score=0.1 + (ROW % 100) / 200 + 0.3 * (ROW % 2),
    ill=pl.when(ROW % 3 == 0).then(pl.lit("yes")).otherwise(pl.lit("no")),
)
RARE = ROWS.with_columns(sex=pl.when(ROW < 3).then(pl.lit("X")).otherwise("sex"))
ASKED = {"score": "score", "sensitive": "sex", "label": "ill"}


def test_a_withheld_group_is_not_published_as_empty(tmp_path):
    audit_scores(RARE, **ASKED, out=tmp_path / "card.md")
    card = (tmp_path / "card.md").read_text()
    assert "| X (small) | none, or too few |" in card
    assert "0 of 0" not in card


def test_answers_have_the_names_of_the_label():
    assert audit_scores(ROWS, **ASKED).classes == ("no", "yes")
    for no in ("no", "0"):
        found = audit_scores(ROWS, **ASKED, favourable=no)
        assert found.evaluation.attributes["sex"].groups[0].impact_ratio == 1


def test_thresholds_that_are_certified_trivially_are_called_so():
    found = audit_scores(ROWS, **ASKED)
    assert "No threshold that tells people apart" in wording.costs(found)[0]
    assert "almost everyone the same answer" in wording.certified_thresholds(found)


def test_an_undefined_gap_gives_its_cause():
    (gap,) = figures.target_gaps(audit_scores(RARE.filter(sex="M").vstack(RARE[:3]), **ASKED))
    assert gap[1:] == ("undefined", "too few rows to compare the groups")


@pytest.fixture(scope="module")
def fitted():
    run = train_on(patients(), max_gap=0.5)
    assert run.result.verdict == "certified"
    return audit(run.model, patients(), trained=run.result), run.result


def test_training_rows_certify_no_threshold_but_that_of_the_run(fitted):
    def certified(found):
        return [row.threshold for row in found.thresholds if row.verdict == "certified"]

    assert len(certified(fitted[0])) > 1
    assert certified(of_training_rows(*fitted)) == [0.5]
    assert of_training_rows(*fitted).on_training_rows != fitted[0].on_training_rows


def test_training_rows_are_not_said_to_be_too_few(fitted):
    found = of_training_rows(replace(fitted[0], verdict="unverified", new_bound=0.6), fitted[1])
    rests_on = " ".join(cautions(found)["It rests on"])
    assert "Only rows that the model was not trained on" in rests_on
    assert "too few" not in rests_on
    assert "not tuned" not in rests_on
