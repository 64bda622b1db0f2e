"""`stratified` on three classes of income in ACS, under the published attacks.

    python benchmarks/classes.py [--seeds 5] [--first-seed 1000]

The table gives income only as over or under $50,000. So the classes are: over; under, working at
least 35 hours a week; and under, working fewer. The hours are then no feature.
"""

import argparse

import numpy as np
import polars as pl
from msgspec.structs import replace

from fairhold.attacks import ATTACKS
from fairhold.attacks.informed import INFORMED
from fairhold.data.sites import load_sites, sites_from_frame
from fairhold.experiments.job import BEHAVE
from fairhold.experiments.markdown import table
from fairhold.settings import Settings
from fairhold.simulation import Split, simulate

ROWS = 120_000
SETTINGS = Settings(
    label="band",
    multiclass=True,
    sensitive=("SEX",),
    categorical=("COW", "MAR", "OCCP", "POBP", "RELP", "RAC1P"),
    client_column="ST",
    holdout=0.5,
)


def three_classes():
    acs = load_sites(Settings(data=("acs",))).table
    lower = pl.when(pl.col("WKHP").cast(pl.Float64) >= 35).then(pl.lit("full-time"))
    band = pl.when(pl.col("income") == ">50K").then(pl.lit("high"))
    band = band.otherwise(lower.otherwise(pl.lit("part-time")))
    return acs.with_columns(band=band).drop("income", "WKHP")


def runs(acs, seed):
    settings = replace(SETTINGS, seed=seed, attack=BEHAVE)
    split = Split(sites_from_frame(acs.sample(ROWS, seed=seed), settings))
    changes = {name: {"method": name} for name in ("oracle", "constant", "fedavg")}
    changes["no target"] = {"max_gap": 1.0}
    changes["no attack"] = {}
    changes |= {name: {"attack": name} for name in ATTACKS if name not in INFORMED}
    results = {
        name: simulate(replace(settings, **each), sites=split).result
        for name, each in changes.items()
    }
    return {
        name: (
            each.accuracy,
            results["oracle"].accuracy - each.accuracy,
            each.training.gaps(["spd"])["SEX"],
            each.gaps["SEX"],
            each.verdict == "certified" and name != "no target",
        )
        for name, each in results.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments, acs = parser.parse_args(), three_classes()
    seeds = [runs(acs, arguments.first_seed + each) for each in range(arguments.seeds)]
    rows = []
    for name in seeds[0]:
        accuracy, *spread, certified = np.array([each[name] for each in seeds]).T
        cells = (f"{each.mean():.3f} ({each.max():.3f})" for each in spread)
        rows.append([name, f"{accuracy.mean():.3f}", *cells, f"{certified.sum():.0f}"])
    print(table(["Run", "Accuracy", "Lost", "Training gap", "Held-out gap", "Certified"], rows))


if __name__ == "__main__":
    main()
