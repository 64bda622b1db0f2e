"""`stratified` beside the oracle, as means over seeds: the first table of docs/results.md.

python benchmarks/stratified.py [--seeds 10] [--first-seed 0]

The MEPS rows need its file (see docs/data.md), and are left out without it.
"""

import argparse

import numpy as np
from msgspec.structs import replace

from fairhold.errors import InputError
from fairhold.experiments.markdown import table
from fairhold.experiments.setups import load_setup
from fairhold.simulation import Split, simulate

ATTACKS = ("sign-flip", "ipm", "label-flip", "false-rates", "inflate", "forge")
FOUR = {"clients": 4, "tolerate": 1}
UNHEDGED = {"options": {"stratified.hedge": False}}
MARRIED = {"label": "marital-status", "positive": "Married-civ-spouse"}
MARRIED |= {"sensitive": "race=White", "drop": ["relationship"]}
CASES = {
    "No attack": ("adult", {}),
    **{f"3 attackers, `{name}`": ("adult", {"attack": name}) for name in ATTACKS},
    "No attack, `stratified.hedge=false`": ("adult", UNHEDGED),
    "`--alpha 0.25`": ("adult", {"alpha": 0.25}),
    "A balanced label: being married, by `race=White`": ("adult", MARRIED),
    "The same, `stratified.hedge=false`": ("adult", MARRIED | UNHEDGED),
    "One of 10 sites has every non-White row": ("adult-non-white-site", {}),
    "One of 4 has": ("adult-non-white-site", FOUR),
    "One of 10 has every government worker": ("adult-government-site", {}),
    "One of 4 has them": ("adult-government-site", FOUR),
    "`sex` and `age=30..60`": ("adult", {"sensitive": ["sex", "age=30..60"]}),
    "`--metric equal-opportunity`": ("adult", {"metric": "equal-opportunity"}),
    "`--metric equalized-odds`": ("adult", {"metric": "equalized-odds"}),
    "`--certify --alpha 5 --tolerate 2`": ("adult", {"certify": True, "alpha": 5, "tolerate": 2}),
    "`--certify`": ("adult", {"certify": True}),
    "`--model mlp`": ("adult", {"model": "mlp"}),
    "MEPS by region, `RACE`": ("meps", {"tolerate": 1}),
    "MEPS by region, `SEX`": ("meps", {"tolerate": 1, "sensitive": "SEX"}),
}


def measure(name, settings, seed):
    split = Split(load_setup(name, **{"tolerate": 3, "seed": seed} | settings))
    ours = simulate(split.sites.settings, sites=split).result
    plain = replace(split.sites.settings, method="oracle", certify=False, options={})
    oracle = simulate(plain, sites=split).result
    return [
        *(ours.accuracy, max(ours.gaps.values()), oracle.accuracy, max(oracle.gaps.values())),
        *(ours.bound, ours.rounds, ours.verdict == "certified"),
        sum(client.excluded and not client.attacker for client in ours.clients),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    rows = []
    for case, (name, settings) in CASES.items():
        try:
            runs = np.array([measure(name, settings, seed) for seed in seeds])
        except InputError as error:
            print(f"Left out: {case}. {error}\n")
            continue
        accuracy, gap, oracle_accuracy, oracle_gap, bound = runs[:, :5].mean(axis=0)
        figures = f"{accuracy:.3f} / {gap:.3f}", f"{oracle_accuracy:.3f} / {oracle_gap:.3f}"
        counts = runs[:, 5].max(), *runs[:, 6:].sum(axis=0)
        rows.append([case, *figures, f"{bound:.3f}", *(f"{count:.0f}" for count in counts)])
    headings = "Accuracy / gap", "Oracle", "Bound", "Most rounds", "Certified", "Honest excluded"
    print(table(["Case", *headings], rows))


if __name__ == "__main__":
    main()
