"""Every classical method on Adult with no attack, at its defaults: the tables of docs/methods.md.

python benchmarks/methods.py [--seeds 5] [--first-seed 0] [METHOD ...]
"""

import argparse
import time

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.data.encoding import encode_sites
from fairhold.data.sites import load_sites
from fairhold.experiments.markdown import table
from fairhold.methods import METHODS
from fairhold.metrics.gaps import correct, measurable_gaps
from fairhold.settings import Settings, parse_settings
from fairhold.simulation import simulate

COMPOSED = {"bucketing": "bucketing+rfa", "nnm": "nnm+median", "arc": "arc+nnm+trimmed-mean"}
ROWS = [
    *(COMPOSED.get(name, name) for name in METHODS if name not in ("oracle", "mean")),
    "fcfl fcfl.relative=0.3",
    "fcfl fcfl.loss_temperature=0.00005",
    *("multi-krum+fcfl", "ndc+fcfl", "multi-krum+fairfed", "fairfed+multi-krum"),
    "local-reweighing+median",
]
COLUMNS = {
    "Accuracy": ".3f",
    "SPD": ".3f",
    "Worst client's SPD": ".2f",
    "Worst client's accuracy": ".3f",
    "Worst client's loss": ".2f",
    "Excluded": ".1f",
    "Seconds": ".2f",
}


def settings_of(row: str, seed: int) -> Settings:
    method, *options = row.split()
    values = {"data": "adult", "model": "logistic", "alpha": 0.5, "method": method, "seed": seed}
    values["options"] = dict(option.split("=") for option in options)
    return parse_settings(values | ({"tolerate": 1} if method == "bulyan" else {}))


def measure(rows: list[str], seed: int) -> Floats:
    first = simulate(settings_of("fedavg", seed)).model  # so that loading is not timed below
    training, held_out = encode_sites(load_sites(settings_of("fedavg", seed)), first.schema)
    figures = []
    for row in rows:
        start = time.process_time()
        run = simulate(settings_of(row, seed))
        seconds, result, trained = time.process_time() - start, run.result, run.model
        logits, held_out_logits = (
            trained.model.logits(trained.parameters, cohort.features)
            for cohort in (training, held_out)
        )
        seen, unseen = training.cell_sums(logits >= 0), held_out.cell_sums(held_out_logits >= 0)
        losses = training.cell_sums(np.logaddexp(0, (1 - 2 * training.labels) * logits))
        loss = ratio(losses.sum(axis=1), training.counts.sum(axis=1)).max()
        local_gaps = measurable_gaps(training.counts, seen, first.schema.strata.comparisons("spd"))
        right = correct(held_out.counts.astype(float), unseen).sum(axis=1)
        accuracies = ratio(right, held_out.counts.sum(axis=1), np.nan)
        if "ditto" in result.details:
            clients = result.details["ditto"]["clients"].values()
            accuracies = np.array([client["personal_accuracy"] for client in clients], float)
        excluded = sum(client.excluded for client in result.clients)
        overall = [result.accuracy, result.gaps["sex"]]
        figures.append([*overall, local_gaps.max(), np.nanmin(accuracies), loss, excluded, seconds])
    return np.array(figures, float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=ROWS, help="a method, then any options")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    figures = np.array([measure(given.rows, seed) for seed in seeds])
    means = figures.mean(axis=0)
    means[:, -1] = figures[..., -1].min(axis=0)  # the first seed pays for imports and compiling
    lines = [
        [f"`{row}`", *map(format, values, COLUMNS.values())]
        for row, values in zip(given.rows, means, strict=True)
    ]
    print(table(["Method", *COLUMNS], lines))


if __name__ == "__main__":
    main()
