"""What each attack does to a method that has no defence against it, on Adult. Prints Markdown.

python benchmarks/attacks.py [--seeds 10]
"""

import argparse
from collections import defaultdict

import numpy as np

from fairhold import Settings, simulate
from fairhold.attacks import ATTACKS, Attack
from fairhold.experiments.markdown import table

BEHAVING = "fairhold.attacks:Attack"
CASES = {
    "fedavg": [
        *("sign-flip", "gaussian", "nan", "label-flip", "model-replacement", "ipm", "ipm-tuned"),
        *("alie", "alie-tuned", "mimic", "fang-krum", "fang-trimmed-mean", "min-max", "min-sum"),
        *("on-off", "late", "scaling-backdoor", "edge-case-backdoor", "group-flip"),
        *("biased-update", "false-reports"),
    ],
    "krum": ["fang-krum", "mimic"],
    "global-reweighing": ["attribute-flip", "pfattack", "eab-fl", "false-reports"],
    "fedfb": ["false-rates", "false-reports"],
    **{
        method: ["biased-update", "false-reports"]
        for method in ("fairfed", "fcfl", "agnosticfair", "fairfl", "q-ffl", "micro-aggregation")
    },
}


class IdleScalingBackdoor(ATTACKS["scaling-backdoor"]):
    """Measures success without attacking."""

    falsify = Attack.falsify


class IdleEdgeCaseBackdoor(ATTACKS["edge-case-backdoor"]):
    """Measures success without attacking."""

    falsify = Attack.falsify


IDLE = {
    "scaling-backdoor": "__main__:IdleScalingBackdoor",
    "edge-case-backdoor": "__main__:IdleEdgeCaseBackdoor",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    figures = defaultdict(list)
    for seed in range(parser.parse_args().seeds):
        for method, attacks in CASES.items():
            for attack in (BEHAVING, *attacks, *(IDLE[name] for name in attacks if name in IDLE)):
                settings = Settings(
                    data=("adult",),
                    model="logistic",
                    alpha=0.5,
                    method=method,
                    attack=attack,
                    attackers=3,
                    seed=seed,
                )
                result = simulate(settings).result
                measured = result.accuracy, result.gaps["sex"], result.attack_success
                figures[method, attack].append(measured)
    means = {case: np.array(rows, float).mean(axis=0) for case, rows in figures.items()}

    lines = []
    for method, attacks in CASES.items():
        for attack in (BEHAVING, *attacks):
            accuracy, gap, rate = means[method, attack]
            names = (f"`{method}`", "none") if attack == BEHAVING else ("", f"`{attack}`")
            success = f"{rate:.2f} ({means[method, IDLE[attack]][2]:.2f})" if attack in IDLE else ""
            lines.append([*names, f"{accuracy:.3f}", f"{gap:.3f}", success])
    print(table(["Method", "Attack", "Accuracy", "SPD", "Success (without the attack)"], lines))


if __name__ == "__main__":
    main()
