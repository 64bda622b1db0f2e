"""The cost of a fair model on Adult, beside boosted trees' seconds and FCFL's rounds.

python benchmarks/fair_model.py [--rounds]

Every library starts from the same pandas table, on one thread. The peers see the pooled rows.
"""

import sys
import time

import numpy as np
from boosted_peers import difference, reduction, trees
from msgspec.structs import replace
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from fairhold import FederatedClassifier, Settings, simulate
from fairhold.data.sites import load_sites
from fairhold.experiments.markdown import table

SEEDS = range(3)
FCFL_ROUNDS = (25, 50, 100, 200, 400, 800, 1600)


def by_seconds():
    rows = load_sites(Settings(data=("adult",))).table.to_pandas()
    labels, sex = (rows["income"] == ">50K").astype(int), (rows["sex"] == "Male").astype(int)
    features = rows.drop(columns=["income", "sex", "fnlwgt", "split"])
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    x, x_new, y, y_new, s, s_new = train_test_split(features, labels, sex, random_state=0)

    def scored(model, repeats, **groups):
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            model.fit(x, y, **groups)
            seconds.append(time.perf_counter() - start)
        predicted = model.predict(x_new)
        return np.median(seconds), np.mean(predicted == y_new), abs(difference(predicted, s_new))

    np.random.seed(0)  # noqa: NPY002 (ExponentiatedGradient draws its predictions from it)
    found = {
        "`FederatedClassifier()`": scored(FederatedClassifier(), 7, sensitive_features=s),
        "with `tolerate=0`": scored(FederatedClassifier(tolerate=0), 7, sensitive_features=s),
        "LightGBM, with no target": scored(trees(), 7),
        "LightGBM under ExponentiatedGradient": scored(reduction(s, 0.05), 1, sensitive_features=s),
    }
    ours = next(iter(found.values()))[0]
    rows = [
        [name, *(f"{x:.3f}" for x in row), f"{row[0] / ours:.1f}x"] for name, row in found.items()
    ]
    return table(["", "Seconds", "Accuracy", "Gap", "Time over ours"], rows)


def by_rounds(alpha, seed):
    settings = Settings(data=("adult",), model="logistic", alpha=alpha, seed=seed)
    runs = [settings, *(replace(settings, method="fcfl", rounds=each) for each in FCFL_ROUNDS)]
    results = [simulate(run).result for run in runs]
    return [(result.rounds, result.accuracy, result.gaps["sex"]) for result in results]


def against_fcfl():
    alphas = (0.5, 5, 1000)
    means = [np.mean([by_rounds(alpha, seed) for seed in SEEDS], axis=0) for alpha in alphas]
    rows = [
        [method, f"{means[0][row, 0]:.0f}", *(f"{m[row, 1]:.3f} / {m[row, 2]:.3f}" for m in means)]
        for row, method in enumerate(["`stratified`"] + ["`fcfl`"] * len(FCFL_ROUNDS))
    ]
    return table(["Accuracy / gap", "Rounds", *(f"Alpha {alpha}" for alpha in alphas)], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        print(against_fcfl() if "--rounds" in sys.argv else by_seconds())
