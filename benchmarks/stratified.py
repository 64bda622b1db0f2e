"""What each part of `stratified` earns: the ablation in docs/results.md.

python benchmarks/stratified.py [--seeds 5] [--first-seed 1000]
"""

import argparse
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from msgspec.structs import replace

from fairhold.experiments.job import BEHAVE
from fairhold.experiments.markdown import table
from fairhold.experiments.setups import load_setup
from fairhold.methods.stratified import decide, limit, method
from fairhold.simulation import Split, simulate

FEDERATIONS = {
    "Dirichlet 5": {"alpha": 5, "tolerate": 2},
    "Dirichlet 0.5": {"alpha": 0.5, "tolerate": 3},
}
ATTACKS = ("sign-flip", "label-flip", "fabricate", "forge+inflate", "forge-blend", "skew-positive")


def believe(values, *others, **named):
    return np.ones(len(values))


# Each part's settings, and the functions to replace, that leave it out.
WITHOUT = {
    "The whole method": ({}, []),
    "Without check": ({}, [(method, "disprove", lambda *_: {})]),
    "Without limit": (
        {},
        [(limit, name, believe) for name in ("kept", "size_weights", "reversal_weights")],
    ),
    "Without guarantee": ({"certify": False}, []),
    "Without decide": ({}, [(decide, "_choose", lambda *_: 0.0)]),
}


def runs(split, changes):
    """For each attack: regret, whether the honest gap is 0.01 over the target, and certified."""
    settings = split.sites.settings
    oracle = simulate(replace(settings, method="oracle", attack=BEHAVE), sites=split).result
    for attack in ATTACKS:
        ours = simulate(replace(settings, attack=attack, **changes), sites=split).result
        lost, excess = oracle.accuracy - ours.accuracy, ours.gaps["sex"] - oracle.gaps["sex"]
        over = ours.training.gaps(["spd"])["sex"] > settings.max_gap + 0.01
        yield max(lost, 0) + max(excess, 0), over, ours.verdict == "certified"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    rows = []
    for federation, settings in FEDERATIONS.items():
        splits = [Split(load_setup("adult", model="logistic", seed=s, **settings)) for s in seeds]
        for name, (changes, replacements) in WITHOUT.items():
            with ExitStack() as stack:
                for replacement in replacements:
                    stack.enter_context(patch.object(*replacement))
                figures = np.array([list(runs(split, changes)) for split in splits])
            regret, over, certified = figures.mean(axis=0).T
            worst = f"{regret.max():.3f} (`{ATTACKS[regret.argmax()]}`)"
            shares = f"{over.mean():.0%}", f"{certified.mean():.0%}"
            rows.append([federation, name, f"{regret.mean():.3f}", worst, *shares])
    headings = "Adult", "Method", "Mean regret", "Worst attack's", "Over the target", "Certified"
    print(table(headings, rows))


if __name__ == "__main__":
    main()
