"""Time a simulated round on Adult beside a plain PyTorch loop and Flower, and print Markdown.

    pip install -e ".[flower,torch]" "flwr[simulation]"
    python benchmarks/rounds.py [--without-flower | --modules]

A round is one epoch in batches of 64 at every client, then Multi-Krum. fairhold's also screens the
replies and keeps a history of the gap. Times are of the wall clock, without a first round: the
mean round of 40 for fairhold, which measures the gap in only some, and the median for the others.
fairhold and the loop have one thread, and Flower has a worker on every core.
With --modules it times only the torch modules at 100 clients, which takes under a minute.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import flower_simulation
import numpy as np
import plain_loop
import torch
from threadpoolctl import threadpool_limits
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fairhold import Settings, simulate
from fairhold.data.encoding import encode_sites
from fairhold.data.sites import load_sites

ROUNDS = {10: 12, 100: 4}
"""By the number of clients."""


def ours(model, clients, rounds, module=None):
    """When each round ended, and the run."""
    settings = Settings(
        data=("adult",),
        clients=clients,
        method="multi-krum",
        model=model,
        rounds=rounds,
        learning_rate=plain_loop.LEARNING_RATE,
        batch_size=plain_loop.BATCH_SIZE,
    )
    ends = []
    return ends, simulate(settings, module=module, progress=lambda *_: ends.append(time.time()))


def write_clients(run, path):
    """Save the run's training rows and a start for each model, and return its held-out rows."""
    training, held_out = encode_sites(load_sites(run.result.settings), run.model.schema)
    starts = {}
    for name in flower_simulation.MODELS:
        parameters = plain_loop.network(name, training.features.width).parameters()
        starts[name] = parameters_to_vector(parameters).detach().numpy()
    sizes = training.counts.sum(axis=1)
    np.savez(path, x=training.features.matrix(), y=training.labels, sizes=sizes, **starts)
    return held_out


def accuracy(name, parameters, held_out):
    module = plain_loop.network(name, held_out.features.width)
    vector_to_parameters(torch.as_tensor(parameters), module.parameters())
    logits = module(torch.tensor(held_out.features.matrix())).squeeze(1)
    return np.mean((logits >= 0).numpy() == held_out.labels)


def milliseconds(ends):
    return 1e3 * np.median(np.diff(ends))


def mean_round(name, clients, module=None, repeats=7):
    """Only some rounds measure the gap, and a median of rounds would leave those out."""
    runs = [np.diff(ours(name, clients, 40, module)[0]).mean() for _ in range(repeats)]
    return 1e3 * np.median(runs)


def compare(clients, folder, with_flower):
    """Print this federation's rows, and return the seconds to the end of Flower's first round."""
    rounds, data = ROUNDS[clients], folder / f"{clients}.npz"
    held_out = write_clients(ours("logistic", clients, 1)[1], data)
    flower = flower_simulation.run_isolated(data, rounds) if with_flower else {}
    for name in flower_simulation.MODELS:
        loop = plain_loop.run(name, np.load(data)[name], plain_loop.load_clients(data), rounds)
        peers = [loop, *([flower[name]] if flower else [])]
        # A built-in model's name keeps the encoding, so a module gets the same features too.
        module = plain_loop.network(name, held_out.features.width)
        for label, given in ((name, None), (f"{name}, as a torch module", module)):
            _, run = ours(name, clients, rounds, given)
            own = mean_round(name, clients, given, 1 if given else 7)
            times = [f"{milliseconds(e):.0f} ({milliseconds(e) / own:.1f}x)" for e, _ in peers]
            scores = [run.result.accuracy, *(accuracy(name, last, held_out) for _, last in peers)]
            cells = [label, clients, f"{own:.2f}", *times, " / ".join(f"{s:.3f}" for s in scores)]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    return flower["logistic"][0][0] if flower else None


def compare_modules(folder, clients=100):
    """Print the torch modules' rows alone. The two take turns, and each has its median."""
    print("| Module | Clients | fairhold, ms | Plain loop, ms | Speed-up |\n|---|--:|--:|--:|--:|")
    data = folder / "clients.npz"
    width = write_clients(ours("logistic", clients, 1)[1], data).features.width
    for name in flower_simulation.MODELS:
        start, rows, turns = np.load(data)[name], plain_loop.load_clients(data), []
        for _ in range(3):
            own = mean_round(name, clients, plain_loop.network(name, width), 1)
            turns.append((own, milliseconds(plain_loop.run(name, start, rows, 6)[0])))
        own, loop = np.median(turns, axis=0)
        print(f"| {name} | {clients} | {own:.1f} | {loop:.1f} | {loop / own:.1f}x |", flush=True)


def whole_process(folder):
    """The median seconds of `fairhold train adult`, once its kernels are compiled."""
    ends = []
    for attempt in range(4):
        command = [
            sys.executable,
            "-m",
            "fairhold",
            "train",
            "adult",
            "--out",
            folder / str(attempt),
        ]
        subprocess.run(command, check=True, capture_output=True)
        ends.append(time.time())
    return milliseconds(ends) / 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--without-flower", action="store_true")
    parser.add_argument("--modules", action="store_true")
    arguments = parser.parse_args()
    with_flower = not arguments.without_flower
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if arguments.modules:
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            compare_modules(Path(folder))
        return
    columns = ["Model", "Clients", "fairhold, ms", "Plain loop, ms", *["Flower, ms"] * with_flower]
    print("|", " | ".join(columns), "| Accuracy of each |\n" + "|---" * (len(columns) + 1) + "|")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        first_round, _ = (compare(clients, Path(folder), with_flower) for clients in ROUNDS)
        seconds = whole_process(Path(folder))
    print("\n| From launch | Seconds |\n|---|---|")
    print(f"| `fairhold train adult`, to its finished report | {seconds:.2f} |")
    if first_round:
        times = first_round / seconds
        print(
            f"| Flower's simulation, to its first round's end | {first_round:.2f} ({times:.1f}x) |"
        )


if __name__ == "__main__":
    main()
