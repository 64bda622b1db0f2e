"""Each claim against the runs: a paired difference, its interval and a verdict."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from fairhold.experiments import markdown
from fairhold.experiments.measures import over_seeds, with_margin
from fairhold.experiments.paper.exhibits import INFORMED_BARS, OBSERVATION_3, Claim, Exhibit

HEADINGS = ("Claim", "Where", "Difference", "Seeds that agree", "Verdict")


def judge(claim: Claim, runs: pl.DataFrame) -> list[str]:
    """The claim's line in the table. Runs are paired by seed, and so by their split."""
    at, against = (runs.filter(panel=panel, row=bar) for panel, bar in (claim.at, claim.against))
    pairs = at.join(against, on="seed", suffix="_against", maintain_order="left").with_columns(
        difference=pl.col(claim.figure) - pl.col(f"{claim.figure}_against")
    )
    mean = over_seeds(pairs, ["panel"], ["difference"]).row(0, named=True)
    agreeing = pairs["difference"] > 0 if claim.higher else pairs["difference"] < 0
    return [
        claim.text,
        claim.at[0],
        with_margin(mean, "difference", signed=True),
        f"{agreeing.sum()} of {agreeing.count()}",
        _verdict(mean, claim.higher),
    ]


def judge_all(exhibit: Exhibit, runs: pl.DataFrame) -> list[list[str]]:
    """The lines of the claims whose data were to hand."""
    lines = [judge(claim, runs) for claim in exhibit.claims if claim.at[0] in runs["panel"]]
    return [_identical_models(runs), *lines] if exhibit is OBSERVATION_3 else lines


def means_table(exhibit: Exhibit, means: pl.DataFrame) -> str:
    """The picture's values, each with the accuracy of its models."""
    bars = means["row"].unique(maintain_order=True).to_list()
    cells: dict[str, list[str]] = {}
    for mean in means.iter_rows(named=True):
        accuracy = f" ({mean['accuracy']:.3f})" if mean["runs"] else ""
        cells.setdefault(mean["panel"], []).append(with_margin(mean, exhibit.figure) + accuracy)
    headings = [f"{exhibit.axis} (accuracy)", *bars]
    return markdown.table(headings, [[panel, *values] for panel, values in cells.items()])


def _verdict(mean: Mapping[str, Any], higher: bool) -> str:
    difference, margin = mean["difference"], mean["difference_margin"]
    if margin is None or abs(difference) <= margin:
        return "not shown"
    return "reproduced" if (difference > 0) == higher else "reversed"


def _identical_models(runs: pl.DataFrame) -> list[str]:
    blind = runs.filter(~pl.col("row").is_in(INFORMED_BARS))
    digests = pl.col("model_sha256")
    same = blind.group_by("seed", "row").agg(
        same=(digests.n_unique() == 1) & (digests.count() == 2)
    )
    seeds = same.group_by("seed").agg(pl.col("same").all())["same"]
    return [
        "Every method that sees only messages gives A and B one model, bit for bit",
        "A and B",
        "none" if seeds.all() else "some",
        f"{seeds.sum()} of {len(seeds)}",
        "reproduced" if seeds.all() else "not shown",
    ]
