"""Check an audit of XGBoost's scores against fairlearn and scikit-learn, and time audits.

python benchmarks/audit.py [agreement] [intervals] [scale]
"""

import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from fairlearn import metrics as fairlearn
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve

from fairhold import Settings
from fairhold.auditing.local import audit_scores
from fairhold.data.datasets import read_data

RESAMPLES = 100
RATES = {
    "positive_rate": fairlearn.selection_rate,
    "true_positive_rate": fairlearn.true_positive_rate,
    "false_positive_rate": fairlearn.false_positive_rate,
    "accuracy": sklearn.accuracy_score,
}
GAPS = {
    "spd": fairlearn.demographic_parity_difference,
    "equal-opportunity": fairlearn.equal_opportunity_difference,
    "equalized-odds": fairlearn.equalized_odds_difference,
}


@cache
def scored_adult() -> pl.DataFrame:
    """Adult's own test rows, over 10 sites, scored by XGBoost as trained on the others."""
    from xgboost import XGBClassifier

    rows = read_data("adult", Settings())[1]
    features = rows.drop("income", "split", "fnlwgt", "sex").to_dummies(
        pl.selectors.string(include_categorical=True)
    )
    x, y = features.to_numpy(), (rows["income"] == ">50K").to_numpy()
    test = (rows["split"] == "test").to_numpy()
    scores = XGBClassifier(random_state=0).fit(x[~test], y[~test]).predict_proba(x[test])[:, 1]
    return rows.filter(test).select(
        "sex",
        "race",
        y=y[test].astype(int),
        score=scores.astype(float),
        site=pl.int_range(pl.len()) % 10,
    )


def audit_adult(**options):
    return audit_scores(scored_adult(), score="score", label="y", client_column="site", **options)


def agreement() -> None:
    rows = scored_adult()
    y, scores = rows["y"].to_numpy(), rows["score"].to_numpy()
    yes, audit = scores >= 0.5, audit_adult(sensitive=["sex", "race"], intersections=True)
    whole, apart = audit.evaluation, {}

    def compare(name, ours, theirs, allowed=0.0):
        apart.setdefault(name, []).append((abs(ours - theirs), allowed))

    def compare_scores(ours, chosen):
        compare("AUC", ours.auc, sklearn.roc_auc_score(y[chosen], scores[chosen]), ours.auc_error)
        found, stated = calibration_curve(y[chosen], scores[chosen], n_bins=10)
        held = np.histogram(scores[chosen], 10, (0, 1))[0]
        error = np.average(np.abs(found - stated), weights=held[held > 0])
        compare("Calibration error", ours.calibration_error, error, audit.bin_width / 2)

    for name in ("accuracy", "recall", "precision"):
        theirs = getattr(sklearn, f"{name}_score")(y, yes)
        compare("Accuracy, recall and precision", getattr(whole, name).value, theirs)
    compare_scores(whole.scores, slice(None))
    for name, attribute in whole.attributes.items():
        groups = (
            rows.select(pl.concat_str(name.split(" & "), separator=" & ")).to_series().to_numpy()
        )
        for metric, theirs in GAPS.items():
            compare("Gaps", attribute.gaps[metric], theirs(y, yes, sensitive_features=groups))
        theirs = fairlearn.demographic_parity_ratio(y, yes, sensitive_features=groups)
        compare("Disparate impact", attribute.disparate_impact, theirs)
        for group in attribute.groups:
            its = groups == group.group
            compare_scores(group.scores, its)
            for rate, theirs in RATES.items():
                compare("Groups' rates", getattr(group, rate).value, theirs(y[its], yes[its]))
    sex = rows["sex"].to_numpy()
    for row in audit_adult(sensitive="sex").thresholds[::8]:
        at = scores >= row.threshold
        compare("Other thresholds", row.gap, GAPS["spd"](y, at, sensitive_features=sex))
        compare("Other thresholds", row.accuracy, sklearn.accuracy_score(y, at))
    print(
        "| Figures | How many | Largest difference | Within the stated width |\n|---|---|---|---|"
    )
    for name, pairs in apart.items():
        found, allowed = np.array(pairs).T
        print(f"| {name} | {len(pairs)} | {found.max():.1g} | {(found <= allowed + 1e-12).sum()} |")


def seconds(work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def intervals() -> None:
    rows = scored_adult()
    ours = min(seconds(partial(audit_adult, sensitive="race")) for _ in range(3))
    frame = partial(
        fairlearn.MetricFrame,
        metrics=RATES,
        y_true=rows["y"].to_numpy(),
        y_pred=rows["score"].to_numpy() >= 0.5,
        sensitive_features=rows["race"].to_numpy(),
        n_boot=RESAMPLES,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    )
    theirs = seconds(frame)
    print(f"| {len(rows):,} rows by race, with intervals | Seconds |\n|---|---|")
    print(f"| `audit_scores` over 10 sites, with every threshold's bound | {ours:.2f} |")
    print(
        f"| `MetricFrame`, 4 rates, {RESAMPLES} resamples | {theirs:.1f} ({theirs / ours:.0f}x) |"
    )


def scale(rows: int = 6_000_000, sites: int = 100) -> None:
    """Whole commands, from the start of Python to a written report."""
    random = np.random.default_rng(0)
    pool = read_data("adult", Settings())[1].drop("split", "fnlwgt")

    def fairhold(*arguments):
        command = [sys.executable, "-m", "fairhold", *map(str, arguments)]
        return seconds(partial(subprocess.run, command, check=True, capture_output=True))

    print(f"| {rows:,} rows in {sites} files | Seconds |\n|---|---|")
    with TemporaryDirectory() as name:
        folder = Path(name)
        for site in range(sites):
            drawn = pool[random.integers(len(pool), size=rows // sites)]
            drawn = drawn.with_columns(
                score=random.beta(1 + 3 * (drawn["income"] == ">50K").to_numpy(), 3)
            )
            drawn.write_parquet(folder / f"{site}.parquet", compression="lz4")
            drawn.select("sex", "race", "income", "score").write_csv(folder / f"{site}.csv")
        fairhold("train", "adult", "--out", folder / "run")
        common = ["--sensitive", "sex", "--sensitive", "race", "--out", folder / "audit.html"]
        flags = ["--score", "score", "--label", "income", "--positive", ">50K", *common]
        for title, command, ending, options in [
            ("`audit-scores`, Parquet", ["audit-scores"], "parquet", flags),
            ("`audit-scores`, CSV", ["audit-scores"], "csv", flags),
            ("`audit` of the default model, Parquet", ["audit", folder / "run"], "parquet", common),
        ]:
            print(f"| {title} | {fairhold(*command, *folder.glob(f'*.{ending}'), *options):.1f} |")


if __name__ == "__main__":
    for part in (agreement, intervals, scale):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
            print()
