"""Adult over 10 sites under differential privacy, scored on the honest sites' exact held-out rows.

python benchmarks/privacy.py [FIRST_SEED [SEEDS]]

The noise is fresh each time, so the figures move a little from one run to the next.
"""

import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from fairhold.data.sites import load_sites
from fairhold.data.summaries import summarise
from fairhold.experiments.markdown import table
from fairhold.methods.stratified import PRIVATE_ANSWERS
from fairhold.metrics import gaps
from fairhold.privacy.curator import Curator
from fairhold.privacy.rows import encode_privately
from fairhold.schema.agreement import agree
from fairhold.settings import Settings
from fairhold.simulation import simulate

CASES = [
    (None, "agreed", None),
    (3, "agreed", None),
    (3, "declared", None),
    (None, "agreed", "sign-flip"),
    (3, "agreed", "sign-flip"),
    (3, "declared", "sign-flip"),
    (1, "agreed", None),
    (1, "declared", None),
    (8, "agreed", None),
]


def declare(path):
    """What a data dictionary would say: the categories, and a rough centre and scale."""
    sites = load_sites(Settings(data=("adult",)))
    schema = agree(summarise(sites), sites.settings, 0)
    quantities = [
        replace(each, centre=float(f"{each.centre:.1g}"), scale=float(f"{each.scale:.1g}"))
        for each in schema.quantities
    ]
    categories = [replace(each, shares=()) for each in schema.categories]
    path.write_bytes(
        msgspec.json.encode(replace(schema, quantities=quantities, categories=categories))
    )


def score(sites, settings):
    """The result, and the honest sites' exact (rows, positives) in training and held out."""
    curator = Curator(settings, PRIVATE_ANSWERS) if settings.privacy_epsilon else None
    run = simulate(settings, sites=sites, curator=curator)
    model, honest = run.model, [not client.attacker for client in run.result.clients]
    counts = []
    for cohort in encode_privately(curator.hold_out(sites) if curator else sites, model.schema):
        positives = cohort.cell_sums(model.model.logits(model.parameters, cohort.features) >= 0)
        counts.append((cohort.counts[honest].sum(axis=0), positives[honest].sum(axis=0)))
    comparisons = model.schema.strata.comparisons(settings.metric)
    training_gap, gap = (gaps.largest_gap(*each, comparisons) for each in counts)
    return run.result, gaps.accuracy(*counts[1]), gap, training_gap


def summarise_case(scores):
    results, accuracy, gap, training_gap = zip(*scores, strict=True)
    clients = [client for result in results for client in result.clients]
    honest, liars = ([c for c in clients if c.attacker == side] for side in (False, True))
    bounds = np.array([result.bound for result in results])
    return [
        f"{np.mean(accuracy):.3f} ({min(accuracy):.3f})",
        f"{np.mean(gap):.3f} ({max(gap):.3f})",
        f"{sum(result.verdict != 'missed' for result in results)} of {len(results)}",
        f"{bounds.mean():.2f}, held in {np.sum(bounds >= training_gap)}",
        f"{sum(client.excluded for client in honest)} of {len(honest)}",
        f"{sum(client.excluded for client in liars)} of {len(liars)}" if liars else "",
    ]


def main(first=0, seeds=10):
    scores = {case: [] for case in CASES}
    with tempfile.TemporaryDirectory() as folder:
        declare(schema := Path(folder) / "schema.json")
        for seed in range(first, first + seeds):
            loaded = {
                kind: load_sites(Settings(data=("adult",), seed=seed, schema=path))
                for kind, path in (("agreed", None), ("declared", str(schema)))
            }
            for (epsilon, kind, attack), each in scores.items():
                sites = loaded[kind]
                settings = replace(sites.settings, privacy_epsilon=epsilon, attack=attack)
                each.append(score(sites, replace(settings, tolerate=3)))
    heads = ["ε", "Schema", "Attack", "Accuracy (worst)", "Gap (worst)", "Target met", "Bound"]
    heads += ["Honest excluded", "Attackers excluded"]
    rows = [
        [str(epsilon or "none"), kind, attack or "none", *summarise_case(each)]
        for (epsilon, kind, attack), each in scores.items()
    ]
    print(table(heads, rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
