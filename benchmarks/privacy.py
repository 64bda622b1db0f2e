"""What protection and privacy cost, and what can still be rebuilt from a site's reports.

    python benchmarks/privacy.py [protection | rebuilding | budget] [SEEDS]

Accuracy and gaps are exact, on the honest sites' held-out rows. The heart data runs if fairhold can
find it (see `fairhold list`). A budget's noise is fresh each time, so those figures move a little.
"""

import sys
from pathlib import Path

import numpy as np
from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/privacy"))

from rebuilding import attack, listen

from fairhold.coordinator.training import tasks_of
from fairhold.data.datasets import DATASETS
from fairhold.data.sites import load_sites, sites_from_frame
from fairhold.experiments.markdown import table
from fairhold.metrics import gaps
from fairhold.privacy.choice import guard_for
from fairhold.privacy.guard import Guard
from fairhold.privacy.settings import PrivacySettings
from fairhold.settings import Settings
from fairhold.simulation import simulate

FIRST_SEED = 100
HEADS = ["Accuracy (worst)", "Gap", "Bound, and how often it held", "Exchanges"]
HEADS += ["Honest excluded", "Attackers excluded"]


def score(sites, **changes):
    """The result, the exact held-out accuracy and gap, and the exact training gap."""
    settings = replace(sites.settings, **changes)
    secret = np.random.default_rng(settings.seed).bytes(32)
    guard = guard_for(PrivacySettings.of(settings), tasks_of(settings), lambda: secret)
    run = simulate(settings, sites=sites, guard=guard)
    model, honest = run.model, [not client.attacker for client in run.result.clients]
    # Protection moves only a few rows across the split, so it is scored on the exact run's.
    scoring = guard if settings.privacy_epsilon else Guard()
    counts = []
    for cohort in (guard.encode(sites, model.schema)[0], scoring.encode(sites, model.schema)[1]):
        positives = cohort.cell_sums(model.model.logits(model.parameters, cohort.features) >= 0)
        counts.append((cohort.counts[honest].sum(axis=0), positives[honest].sum(axis=0)))
    comparisons = model.schema.strata.comparisons(settings.metric)
    training_gap, gap = (gaps.largest_gap(*each, comparisons) for each in counts)
    return run.result, gaps.accuracy(*counts[1]), gap, training_gap


def summarise(scores):
    results, accuracy, gap, training_gap = zip(*scores, strict=True)
    clients = [client for result in results for client in result.clients]
    honest, liars = ([c for c in clients if c.attacker == side] for side in (False, True))
    bounds = np.array([result.bound for result in results])
    return [
        f"{np.mean(accuracy):.3f} ({min(accuracy):.3f})",
        f"{np.mean(gap):.3f}",
        f"{bounds.mean():.2f}, {np.sum(bounds >= training_gap)} of {len(bounds)}",
        f"{np.mean([result.rounds for result in results]):.0f}",
        f"{sum(client.excluded for client in honest)} of {len(honest)}",
        f"{sum(client.excluded for client in liars)} of {len(liars)}" if liars else "",
    ]


def federations(data, seeds, **settings):
    split = {"alpha": 5.0} if data == "adult" else {}
    numbers = range(FIRST_SEED, FIRST_SEED + seeds)
    return [load_sites(Settings(data=(data,), seed=seed, **split, **settings)) for seed in numbers]


def protection(seeds):
    cases = {"exact": {}, "protected": {"protect": True}}
    cases["protected, sign-flip"] = {"protect": True, "attack": "sign-flip"}
    rows = []
    for data, times in (("adult", 1), ("heart", 4)):
        for model in ("additive", "logistic") if DATASETS[data].find() else ():
            loaded = federations(data, times * seeds, model=model)
            for name, changes in cases.items():
                rows.append([data, model, name, *summarise(score(s, **changes) for s in loaded)])
    return ["Data", "Model", "Statistics", *HEADS], rows


def budget(seeds):
    rows = []
    for model in ("additive", "logistic"):
        loaded = federations("adult", seeds, model=model)
        for epsilon, name in ((8, None), (3, None), (3, "sign-flip"), (1, None)):
            scores = (score(each, privacy_epsilon=epsilon, attack=name) for each in loaded)
            rows.append([model, str(epsilon), name or "none", *summarise(scores)])
    return ["Model", "ε", "Attack", *HEADS], rows


def small_sites(data, model):
    if data == "heart":
        return federations(data, 1, model=model)[0]
    (adult,) = federations(data, 1, model=model)
    frame = adult.table.sample(1200, seed=FIRST_SEED)
    return sites_from_frame(frame, replace(adult.settings, clients=6))


def rebuilding(seeds):
    rows = []
    for data in (name for name in ("heart", "adult") if DATASETS[name].find()):
        for model in ("additive", "logistic"):
            sites = small_sites(data, model)
            for name, runs in (("exact", 1), ("protected", 1), ("protected", 20)):
                tap = listen(sites, protect=name == "protected", runs=runs)
                own, other = attack(tap, largest=10, tries=3 if runs == 1 else 1)
                found = [f"{(own >= k).sum()} ({(other >= k).sum()})" for k in (1, 0.8)]
                shares = f"{own.mean():.0%} ({other.mean():.0%})"
                rows.append([data, model, name, str(runs), str(len(own)), *found, shares])
    heads = ["Data", "Model", "Statistics", "Runs", "Rows attacked", "Near in every column"]
    return [*heads, "Near in 80% of columns", "Columns near"], rows


if __name__ == "__main__":
    parts = {each.__name__: each for each in (protection, rebuilding, budget)}
    for part in sys.argv[1:2] or parts:
        print(table(*parts[part](int(sys.argv[2]) if sys.argv[2:] else 5)), end="\n\n")
