"""ByzFL's MNIST experiment: 10 honest clients with label skew, and 1 to 4 attackers.

    python benchmarks/mnist.py speed    ByzFL and fairhold side by side
    python benchmarks/mnist.py table    each method's worst accuracy over the attacks

It departs from ByzFL's default configuration in these ways:

- There are 4,000 training and 1,000 test images, 120 rounds or fewer in place of 800, one seed in
  place of three, and one degree of skew in place of four.
- The accuracy is that of the last round, not of the round that does best on a validation set.
- Each batch is drawn afresh, where ByzFL walks through a shuffled epoch.
- Each side runs its own search for a tuned attack's strength. fairhold's IPM maximises the pull
  against the honest mean, and ByzFL's the distance from it.
- fairhold's three steps towards the geometric median start at the median, and ByzFL's at zero.
"""

import time
from itertools import product
from pathlib import Path

import click
import numpy as np
import torch
from mnist_setting import HONEST, TRAINING, arrays, federation
from msgspec.structs import replace

import fairhold
from fairhold.cli.terminal import progress_bar
from fairhold.experiments.job import Job
from fairhold.experiments.runner import Runner
from fairhold.simulation import draw_attackers

ATTACKS = ("ipm", "ipm-tuned", "alie-tuned")
"""ByzFL's three. Its sign flip sends the opposite of the honest mean, which is IPM at ε = 1."""
CHAINS = ("ndc+nnm+trimmed-mean", "ndc+nnm+rfa")
"""ByzFL's two. It clips gradients to length 2, and an update is a gradient times the rate."""
OPTIONS = {"ipm.epsilon": 1.0, "rfa.steps": 3, "ndc.threshold": 2 * TRAINING["learning_rate"]}
CHEAPER = (("fedavg", None), ("trimmed-mean", "ipm"), ("arc+nnm+trimmed-mean", "ipm"))
METHODS = ("constant", "fedavg", "ndc+nnm+trimmed-mean", "arc+nnm+rfa", "stratified")
NETWORK = f"{Path(__file__).with_name('mnist_setting.py')}:network"


def settings_for(method, attack, f, rounds, seed, device):
    named = [*method.split("+"), attack]
    settings = fairhold.Settings(
        method=method,
        attack=attack,
        attackers=f,
        tolerate=f,
        weighting="clients",
        seed=seed,
        options={key: value for key, value in OPTIONS.items() if key.split(".")[0] in named},
    )
    if method == "constant":
        return settings
    steps = None if method == "stratified" else 1
    training = TRAINING | {"rounds": rounds, "constant_rate": True, "local_steps": steps}
    return replace(settings, model=NETWORK, device=device, **training)


def arrays_for(settings, data):
    return arrays(*data, draw_attackers(settings, HONEST + settings.attackers), settings.seed)


def ours(data, settings, module):
    sites = fairhold.sites_from_images(arrays_for(settings, data), settings)
    return fairhold.simulate(settings, sites=sites, module=module).result.accuracy


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def show_heading(*cells):
    show(*cells)
    show(*["---"] * len(cells))


@click.group(help=__doc__)
def main():
    pass


similarity = click.option("--similarity", default=0.33, help="The share dealt at random.")
device = click.option("--device", default="cpu")


@main.command()
@click.option("--rounds", default=100)
@click.option("--tuned-rounds", default=2, help="ByzFL's rounds under a tuned attack.")
@click.option("--attackers", default=3)
@click.option("--seed", default=100)
@click.option("--threads", default=1)
@click.option("--cpu-time", is_flag=True, help="For a busy machine, in place of the clock.")
@click.option("--only", default="", help="Only the runs whose 'method attack' has this text.")
@click.option("--one-batch", is_flag=True, help="Each client holds one batch, so no luck differs.")
@similarity
@device
def speed(
    rounds, tuned_rounds, attackers, seed, threads, cpu_time, only, one_batch, similarity, device
):
    """Time whole runs, from arrays to test accuracy, on ByzFL's own module.

    Under attack, a short run's accuracy depends much on the batches that it happens to draw.
    """
    import mnist_byzfl
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(threads)
    threadpool_limits(threads)
    clock, data = time.process_time if cpu_time else time.perf_counter, federation(similarity, seed)
    if one_batch:
        every = len(data[0][0][1]) // TRAINING["batch_size"]
        data = [(images[::every], labels[::every]) for images, labels in data[0]], data[1]

    def timed(train, rounds, *arguments):
        start, accuracy = clock(), train(*arguments)
        return 1000 * (clock() - start) / rounds, accuracy

    whole, grid = [], [*product(CHAINS, ATTACKS)]
    show_heading(
        "Rule", "Attack", "ByzFL, ms a round", "fairhold", "Ratio", "ByzFL's accuracy", "fairhold's"
    )
    for method, attack in (each for each in (*CHEAPER, *grid) if only in "{} {}".format(*each)):
        f, module = attackers if attack else 0, mnist_byzfl.network(seed)
        settings = settings_for(method, attack, f, rounds, seed, device)
        ours(data, replace(settings, rounds=1), module)  # loads the compiled kernels
        mnist_byzfl.train(*data, "fedavg", None, 0, 1, seed, device)
        taken = min(tuned_rounds, rounds) if "tuned" in (attack or "") else rounds
        theirs = timed(mnist_byzfl.train, taken, *data, method, attack, f, taken, seed, device)
        own = timed(ours, rounds, data, settings, module)
        whole += [(theirs[0], own[0])] * ((method, attack) in grid)
        show(
            *(f"`{method}`", f"`{attack}`" if attack else "none"),
            *(f"{theirs[0]:,.0f}", f"{own[0]:,.0f}", f"{theirs[0] / own[0]:.1f}x"),
            *(f"{theirs[1]:.3f}" if taken == rounds else "not run", f"{own[1]:.3f}"),
        )
    if len(whole) == len(grid):
        theirs, own = np.mean(whole, axis=0)
        cells = f"{theirs:,.0f}", f"{own:,.0f}", f"{theirs / own:.1f}x"
        show("ByzFL's default benchmark", "the last six", *cells, "", "")


@main.command()
@click.option("--out", default="mnist-table", type=click.Path(path_type=Path))
@click.option("--rounds", default=120)
@click.option("--method", "methods", multiple=True, default=METHODS)
@click.option("--attack", "attacks", multiple=True, default=ATTACKS)
@click.option("--attackers", "counts", multiple=True, default=(1, 2, 3, 4))
@click.option("--seed", "seeds", multiple=True, default=(1000,))
@click.option("--workers", default=2)
@similarity
@device
def table(out, rounds, methods, attacks, counts, seeds, workers, similarity, device):
    """The least, over the attacks, of the mean accuracy over seeds. It resumes from --out."""
    columns = {0: (None,)} | dict.fromkeys(counts, attacks)
    jobs = {}
    (out / "data").mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        data = federation(similarity, seed)
        for f, mounted in columns.items():
            file = out.absolute() / "data" / f"similarity-{similarity}-seed-{seed}-f-{f}.npz"
            for method, attack in product(methods, mounted):
                settings = settings_for(method, attack, f, rounds, seed, device)
                jobs[method, f, attack, seed] = Job(replace(settings, data=(str(file),)))
            np.savez(file, **arrays_for(settings, data))
    with progress_bar("Runs") as progress:
        runner = Runner(out / "runs", workers, progress=progress)
        runner.prepare([])
        records = dict(zip(jobs, runner.run([*jobs.values()]), strict=True))
    for key, record in records.items():
        if record.error:
            raise click.ClickException(f"{key}: {record.traceback or record.error}")

    def worst(method, f):
        means = {
            attack: np.mean([records[method, f, attack, seed].result.accuracy for seed in seeds])
            for attack in columns[f]
        }
        attack, alike = min(means, key=means.get), len(set(means.values())) == 1
        return f"{means[attack]:.3f}" + ("" if alike else f" ({attack})")

    show_heading("Method", "No attackers", *(f"f = {f}" for f in counts))
    for method in methods:
        show(f"`{method}`", *(worst(method, f) for f in columns))
    print(f"\n{sum(each.seconds for each in records.values()) / 60:.1f} CPU minutes")


if __name__ == "__main__":
    main()
