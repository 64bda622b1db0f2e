from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.preprocessing import StandardScaler

from fairhold import Settings
from fairhold.data.encoding import encode_sites
from fairhold.experiments.job import check_names
from fairhold.experiments.lab import ROWS, OwnScales, lab_sites
from fairhold.experiments.paper import exhibits
from fairhold.experiments.paper.claims import judge
from fairhold.experiments.paper.exhibits import Claim
from fairhold.experiments.paper.reproduction import _plan, reproduce
from fairhold.experiments.runner import Runner


@pytest.mark.parametrize(
    ("shift", "higher", "verdict"),
    [
        (0.02, True, "reproduced"),
        (-0.02, True, "reversed"),
        (-0.02, False, "reproduced"),
        (0.0, True, "not shown"),
    ],
)
def test_a_claim_is_judged_by_a_paired_test(shift, higher, verdict):
    random = np.random.default_rng(1)
    plain = random.random(20)  # Splits differ far more than methods do.
    robust = plain + shift + random.normal(0, 0.01, 20)
    runs = pl.DataFrame(
        {"row": ["a"] * 20 + ["b"] * 20, "seed": [*range(20)] * 2, "gap": [*plain, *robust]}
    ).with_columns(panel=pl.lit("p"), error=None)
    claim = Claim("", ("p", "b"), ("p", "a"), higher=higher)
    _, _, difference, _, judged = judge(claim, runs.sample(fraction=1, shuffle=True, seed=0))
    low, high = stats.ttest_rel(robust, plain).confidence_interval()
    assert difference == f"{(low + high) / 2:+z.3f} ± {(high - low) / 2:.3f}"
    assert judged == verdict


@pytest.mark.parametrize("exhibit", exhibits.EXHIBITS, ids=lambda exhibit: exhibit.name)
def test_every_exhibit_names_what_exists(exhibit):
    for _, job in _plan(exhibit, range(1)):
        check_names(job.named)
    for claim in exhibit.claims:
        for panel, bar in (claim.at, claim.against):
            assert panel in exhibit.panels
            assert bar in exhibit.bars


def test_without_meps_the_adult_panels_are_done_and_twins_get_one_model(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRHOLD_DATA", str(tmp_path / "empty"))
    first, third = exhibits.OBSERVATION_1, exhibits.OBSERVATION_3
    first = replace(
        first,
        bars={name: first.bars[name] | {"rounds": 3} for name in ("fedavg", "rfa")},
        claims=[claim for claim in first.claims if claim.at[1] == "rfa"],
    )
    found = reproduce(Runner(tmp_path, workers=0), range(1), [first, third])
    assert [note for note in found.notes if "meps.ahrq.gov" not in note] == []
    assert found.notes[0] in (tmp_path / "claims.md").read_text()
    assert [line[1][:5] for line in found.claims[first.title]] == ["Adult"] * 3
    assert (tmp_path / "observation-1.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "observation-3.png").read_bytes().startswith(b"\x89PNG")

    runs = pl.read_csv(tmp_path / "results.csv")
    assert runs.filter(exhibit=first.name, row="fedavg")["minority_weight"][0] == pytest.approx(1)
    honest, byzantine = runs.filter(row=exhibits.KEEP_ALL).iter_rows(named=True)
    assert honest["model_sha256"] == byzantine["model_sha256"]
    assert honest["training_gap"] <= 0.05 < 0.07 < byzantine["training_gap"]
    assert runs.filter(row="oracle")["training_gap"].max() <= 0.05


def test_the_labs_clients_have_its_counts_and_their_own_scales():
    split = OwnScales(lab_sites(Settings(data=("adult",), model="logistic", holdout=0)))
    schema, cohort, _ = split.encode(split.summaries, 2)
    by_sex = cohort.counts.reshape(10, 2, 2).sum(axis=2)
    assert by_sex.T.tolist() == [list(ROWS["Female"]), list(ROWS["Male"])]
    assert {"male", "white", "aged_30_to_60"} <= set(schema.columns)
    assert not {"age", "race", "client"} & set(schema.columns)
    shared = encode_sites(split.sites, schema)[0]
    for client in (0, 9):
        rows = np.flatnonzero(cohort.client == client)
        expected = StandardScaler().fit_transform(shared.features.matrix(rows).astype(float))
        np.testing.assert_allclose(cohort.features.matrix(rows), expected, atol=1e-4)
