"""Time the rules on torch tensors, and print Markdown.

    python benchmarks/tensors.py [--device cuda]

On the CPU they run on one thread, beside the same rules on NumPy arrays. On a GPU they run beside
ByzFL's, which needs `pip install --no-deps -r benchmarks/requirements.txt`.
Times are the best of several, taken in turn.
"""

import argparse
import time
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from fairhold.aggregators import RULES

NAMES = ["mean", "median", "trimmed-mean", "multi-krum", "rfa", "centered-clipping", "nnm"]


def best_times(calls, clock, budget=0.5):
    """Each call's shortest time in ms, after a run that compiles it."""
    for call in calls:
        call()
    best, runs, began = np.full(len(calls), np.inf), 0, clock()
    while runs < 5 or clock() - began < budget:
        for index, call in enumerate(calls):
            start = clock()
            call()
            best[index] = min(best[index], clock() - start)
        runs += 1
    return 1e3 * best


def ours(name, updates, **options):
    f = {"f": len(updates) // 5} if "f" in RULES[name].options else {}
    return partial(RULES[name], updates, **f, **options)


def on_the_cpu():
    print("| Rule | Size | NumPy, ms | Tensor, ms | Tensor over NumPy |\n|---|---|--:|--:|--:|")
    for n, d in ((100, 100_000), (50, 1_000_000), (10, 100)):
        array = np.random.default_rng(0).standard_normal((n, d), np.float32)
        for name in NAMES:
            calls = [ours(name, each) for each in (array, torch.from_numpy(array))]
            plain, tensor = best_times(calls, time.process_time)
            print(f"| {name} | {n} × {d:,} | {plain:.3f} | {tensor:.3f} | {tensor / plain:.2f} |")


def on_a_device(device, n, d):
    from peers_of_rules import byzfl

    def clock():
        torch.get_device_module(device).synchronize()
        return time.perf_counter()

    updates, f = torch.randn(n, d, device=device), n // 5
    three_steps = {"steps": 3, "smoothing": 0.1, "start": torch.zeros(d, device=device)}
    # Each peer is made afresh, since centered clipping keeps its last result.
    peers = {
        "mean": (byzfl.Average, {}),
        "median": (byzfl.Median, {}),
        "trimmed-mean": (partial(byzfl.TrMean, f), {}),
        "multi-krum": (partial(byzfl.MultiKrum, f), {}),
        "rfa": (byzfl.GeometricMedian, three_steps),
        "centered-clipping": (byzfl.CenteredClipping, {"steps": 1, "radius": 100.0}),
    }
    print(f"{n} × {d:,}, float32\n\n| Rule | Ours, ms | ByzFL, ms | Speed-up |\n|---|--:|--:|--:|")
    for name, (peer, options) in peers.items():
        calls = [ours(name, updates, **options), lambda peer=peer: peer()(updates)]
        own, theirs = best_times(calls, clock)
        print(f"| {name} | {own:.1f} | {theirs:.1f} | {theirs / own:.1f}x |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="cpu")
    if (device := parser.parse_args().device) == "cpu":
        torch.set_num_threads(1)
        with threadpool_limits(1):
            on_the_cpu()
    else:
        on_a_device(device, 50, 11_000_000)
