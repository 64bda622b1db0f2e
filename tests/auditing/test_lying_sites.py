"""Whatever f sites send, the bound covers the honest sites' rows."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fairhold import RunError
from fairhold.auditing import posing
from fairhold.auditing.question import Answer
from fairhold.auditing.server import conclude
from fairhold.auditing.site import score
from fairhold.storage import pack, unpack
from fairhold.tables.cells import Columns


def table(random, rows):
    group = random.choice(3, rows, p=random.dirichlet([4, 4, 2]))
    scores = random.beta(1 + 3 * random.random(3)[group], 2)
    return pl.DataFrame(
        {"g": np.array(list("abc"))[group], "s": scores, "y": random.integers(2, size=rows)}
    )


def answer(question, rows):
    return score(question, Columns(rows), names=("site",)).answers()["site"]


def true_gap(rows, threshold, metric):
    rows = rows if metric == "spd" else rows.filter(pl.col("y") == 1)
    rates = rows.group_by("g").agg((pl.col("s") >= threshold).mean())["s"]
    return rates.max() - rates.min()


def changed(honest, **fields):
    return replace(honest, fields=honest.fields | fields)


def forged(honest, random):
    """Counts that some rows could have given, on any scale."""
    rows = np.round(10.0 ** random.uniform(0, 9) * random.random(len(honest.fields["rows"])))
    shares = random.choice([0, 1, random.random()], honest.fields["above"].shape)
    above = np.round(-np.sort(-shares) * rows[:, None]) * (honest.fields["above"] > 0)
    return changed(honest, rows=rows, positives=above[:, 3], above=above)


LIES = {
    "forged": forged,
    "at parity": lambda honest, _: changed(
        honest,
        rows=honest.fields["rows"] * 0 + 1e9,
        positives=honest.fields["rows"] * 0 + 5e8,
        above=(honest.fields["above"] > 0) * 5e8,
    ),
    "groups swapped": lambda honest, _: replace(honest, combinations=honest.combinations[::-1]),
    "groups invented": lambda honest, _: replace(
        honest, combinations=[(f"new {g}",) for (g,) in honest.combinations]
    ),
    "groups denied": lambda honest, _: Answer([], {k: v[:0] for k, v in honest.fields.items()}),
    "group repeated": lambda honest, _: replace(honest, combinations=[("a",), ("A ",), ("b",)]),
    "impossible": lambda honest, _: changed(honest, positives=honest.fields["rows"] + 1),
    "not finite": lambda honest, _: changed(honest, above=honest.fields["above"] * np.nan),
    "misshapen": lambda honest, _: changed(honest, rows=np.ones(1)),
    "rising histogram": lambda honest, _: changed(
        honest, above=honest.fields["above"][:, ::-1] * 9
    ),
    "hidden rows": lambda honest, _: replace(honest, hidden=10**9, omitted=10**9),
    "silent": lambda *_: "it did not answer",
}


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([(3, 1), (5, 2), (9, 2), (24, 6)]),
    st.lists(st.sampled_from(list(LIES)), min_size=1, max_size=2),
    st.sampled_from(["spd", "equal-opportunity"]),
)
def test_the_bound_holds_at_every_threshold(seed, size, lies, metric):
    random, (sites, f) = np.random.default_rng(seed), size
    options = {"sensitive": "g", "label": "y", "metric": metric, "tolerate": f, "min_group": 1}
    # A range that the scores barely fill keeps the thresholds few.
    question = posing.of_columns(options, "s", span=(0, 20))
    tables = [table(random, random.integers(40, 300)) for _ in range(sites)]
    answers = {str(site): answer(question, rows) for site, rows in enumerate(tables)}
    for liar in range(f):
        answers[str(liar)] = LIES[lies[liar % len(lies)]](answers[str(liar)], random)
    audit, honest = conclude(question, answers), pl.concat(tables[f:])
    assert true_gap(honest, 0.5, metric) <= audit.bound + 1e-9
    for row in audit.thresholds[:8]:
        assert true_gap(honest, row.threshold, metric) <= row.bound + 1e-9


QUESTION = posing.of_columns({"sensitive": "g", "label": "y"}, "s")


def honest_answers(sites):
    random = np.random.default_rng(0)
    return {str(site): answer(QUESTION, table(random, 300)) for site in range(sites)}


def test_a_site_cannot_stop_an_audit_by_naming_too_many_groups():
    answers = honest_answers(5)
    many = pl.DataFrame({"g": [f"g{each}" for each in range(512)], "s": 0.5, "y": 1})
    audit = conclude(QUESTION, answers | {"0": answer(QUESTION, many)})
    assert list(audit.absent) == ["0"]
    assert len(audit.evaluation.attributes["g"].groups) == 3


def test_too_many_silent_sites_stop_it():
    with pytest.raises(RunError, match="Only 2 of 5"):
        conclude(QUESTION, honest_answers(5) | dict.fromkeys("012", "it did not answer"))


def test_questions_and_answers_survive_the_wire():
    answers = honest_answers(3)
    sent = {name: unpack(pack(each), Answer) for name, each in answers.items()}
    assert conclude(unpack(pack(QUESTION), type(QUESTION)), sent) == conclude(QUESTION, answers)
