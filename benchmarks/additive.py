"""The additive model beside boosted trees, on held-out rows and at equal gap.

python benchmarks/additive.py [--cache FOLDER] [TABLE...]

The tables other than Adult are read from FAIRHOLD_DATA. The peers take about ten minutes, and
`--cache` keeps their figures. Xian and Zhao's rule is fitted at several gaps and interpolated to
the held-out gap of `additive`. ExponentiatedGradient is too slow for that, so `additive` is
interpolated to its gap instead.
"""

import argparse
import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from boosted_peers import MEASURES, as_table, exponentiated_gradient, measure, xian_zhao
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from fairhold import Settings, simulate
from fairhold.data.datasets import data_folder
from fairhold.data.sites import load_sites, sites_from_frame
from fairhold.experiments.markdown import table
from fairhold.simulation import Split

SEEDS = range(5)
GAP, SHARE, ACS_ROWS = 0.05, 0.2, 60_000
TARGETS = (0.03, 0.05, 0.07, 0.1)
GAPS = np.linspace(0, 0.1, 11)
TABLES = {
    "adult": {"data": ("adult",)},
    "acs": {"data": ("acs",)},
    "bank": {"data": ("bank",)},
    "meps": {"data": ("meps",)},
    "credit": {
        "data": (str(data_folder() / "credit.csv.gz"),),
        "label": "default",
        "sensitive": ("AGE=..25",),
    },
    "oulad": {
        "data": (str(data_folder() / "oulad.csv.gz"),),
        "label": "final_result",
        "positive": "Fail",
        "sensitive": ("disability",),
        "client_column": "region",
    },
    "heart": {"data": ("heart",)},
}
SELECTED = ("bank", "meps", "credit")


@cache
def census():
    return pl.read_csv(data_folder() / "acs_income.csv.gz")


def split_of(name, seed, model="additive"):
    settings = Settings(**TABLES[name], alpha=5, seed=seed, tolerate=0, max_gap=GAP, model=model)
    if name == "acs":
        return Split(sites_from_frame(census().sample(ACS_ROWS, seed=seed), settings))
    return Split(load_sites(settings))


def peers(split, file):
    if file and file.exists():
        return json.loads(file.read_text())
    schema, *cohorts = split.encode(split.summaries, 0)
    rows = [as_table(cohort, schema) for cohort in cohorts]
    usual, selected = xian_zhao(*rows, GAPS, (None, SHARE))
    figures = {"reduction": exponentiated_gradient(*rows, GAP), "rule": usual, "top": selected}
    if file:
        file.write_text(json.dumps(figures))
    return figures


def calibration_error(probabilities, labels, bins=10):
    """The mean distance between probability and outcome, over bins of equal width."""
    place = np.minimum(probabilities * bins, bins - 1).astype(int)
    return np.abs(np.bincount(place, probabilities - labels)).sum() / len(labels)


def ours(split, **changes):
    run = simulate(replace(split.sites.settings, **changes), sites=split)
    held_out, trained = split.encode(split.summaries, 0)[2], run.model
    logits = trained.model.logits(trained.parameters, held_out.features)
    return measure(logits >= 0, logits, held_out.labels, held_out.stratum // 2) | {
        "calibration": calibration_error(trained.calibrate(logits), held_out.labels),
        "rounds": run.result.rounds,
        "met": run.result.verdict == "certified",
    }


def mean(figures):
    return {key: np.mean([each[key] for each in figures]) for key in figures[0]}


def at_gap(frontiers, gap):
    points = sorted(map(mean, zip(*frontiers, strict=True)), key=lambda point: point["gap"])
    gaps = [point["gap"] for point in points]
    return {key: np.interp(gap, gaps, [point[key] for point in points]) for key in MEASURES}


def cell(figures, *keys):
    return " / ".join(f"{figures[key]:.3f}" for key in keys)


def compare(name, folder):
    """The table's row at the usual threshold, and its row when a fifth are flagged, if any."""
    splits = [split_of(name, seed) for seed in SEEDS]
    theirs = [
        peers(split, folder and folder / f"{name}-{seed}.json")
        for seed, split in zip(SEEDS, splits, strict=True)
    ]
    additive = mean([ours(split) for split in splits])
    logistic = mean([ours(split_of(name, seed, "logistic")) for seed in SEEDS])
    rule = at_gap([each["rule"] for each in theirs], additive["gap"])
    reduction = mean([each["reduction"] for each in theirs])
    frontiers = [[ours(split, max_gap=target) for target in TARGETS] for split in splits]
    matched = at_gap(frontiers, reduction["gap"])
    commoner = np.mean(
        [max(y.mean(), 1 - y.mean()) for y in (s.encode(s.summaries, 0)[2].labels for s in splits)]
    )
    usual = [
        name,
        *(
            cell(each, "accuracy", "auc", "gap")
            for each in (additive, logistic, rule, reduction, matched)
        ),
        f"{commoner:.3f}",
        cell(additive, "calibration"),
        f"{additive['rounds']:.0f}",
    ]
    if name not in SELECTED:
        return usual, None
    top = mean([ours(split, select=SHARE) for split in splits])
    peer = at_gap([each["top"] for each in theirs], top["gap"])
    cells = (cell(each, "flagged", "recall", "gap") for each in (top, peer))
    return usual, [name, *cells, f"{top['met'] * len(SEEDS):.0f} of {len(SEEDS)}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    if arguments.cache:
        arguments.cache.mkdir(exist_ok=True)
    usual, top = zip(*(compare(name, arguments.cache) for name in arguments.tables), strict=True)
    models = ["`additive`", "`logistic`", "Xian and Zhao", "ExponentiatedGradient"]
    others = ["`additive` at that gap", "Commoner answer", "Calibration error", "Rounds"]
    print(table(["Accuracy / AUC / gap", *models, *others], list(usual)))
    print()
    header = ["Flagged / recall / gap", "`additive`", "Xian and Zhao", "Certified"]
    print(table(header, [row for row in top if row]))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
