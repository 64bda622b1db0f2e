"""Real federations on loopback: their models against the simulation's, and their time.

    python benchmarks/deployment.py [--full]

Flower's own FedAvg runs for 3 rounds, or with --full for as many as fairhold took, which is some
minutes. The heart data runs if fairhold can find it (see `fairhold list`). Needs nginx.
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from deploy.rehearsal import (
    EXACT,
    MARKER,
    PATIENCE,
    Rehearsal,
    adult_tables,
    wait_until,
    write_tables,
)

from fairhold.data.datasets import DATASETS
from fairhold.data.encoding import encode_sites
from fairhold.data.sites import load_sites
from fairhold.deploy.transport.superlink import free_port
from fairhold.settings import Settings
from fairhold.simulation import draw_attackers

HEART = {
    "label": "num",
    "positive": "1..4",
    "sensitive": "sex",
    "drop": "hospital",
    "protect": False,
    "categorical": ["cp", "restecg", "slope", "thal"],
}

FLOWER_PROJECT = """
[project]
name = "peer"
version = "1.0.0"
[tool.flwr.app]
publisher = "benchmark"
[tool.flwr.app.components]
serverapp = "peer:server"
clientapp = "peer:client"
[tool.flwr.app.config]
rounds = {rounds}
width = {width}
out = "{out}"
"""

# As light as an app can be: NumPy alone, rows already encoded, and no evaluation.
FLOWER_APP = """
import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

client = ClientApp()
server = ServerApp()

@client.train()
def train(message, context):
    rows = np.load(context.node_config["rows"])
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    weights = weights.copy()
    for batch in np.array_split(np.random.permutation(rows), len(rows) // 64):
        x, y = batch[:, :-1], batch[:, -1]
        weights -= 0.1 * x.T @ (1 / (1 + np.exp(-x @ weights)) - y) / len(y)
    metrics = MetricRecord({"num-examples": len(rows)})
    content = RecordDict({"arrays": ArrayRecord([weights]), "metrics": metrics})
    return Message(content, reply_to=message)

@server.main()
def main(grid, context):
    config = context.run_config
    strategy = FedAvg(fraction_evaluate=0.0, min_train_nodes=5, min_available_nodes=5)
    result = strategy.start(grid, ArrayRecord([np.zeros(config["width"])]), config["rounds"])
    np.save(config["out"], result.arrays.to_numpy_ndarrays()[0])
"""


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def compare(name, rehearsal, trained, expected):
    result, parameters = trained
    excluded = ", ".join(client.name for client in result.clients if client.excluded) or "none"
    figures = f"{result.accuracy:.3f} / {max(result.gaps.values()):.3f}"
    apart = "" if expected is None else f"{np.abs(parameters - expected).max():.0e}"
    leaks = len(rehearsal.files_with(MARKER))
    row(name, result.rounds, figures, excluded, apart, leaks)


def adult(folder):
    """The checks on five sites. Returns the honest run, its seconds, and those of an exchange."""
    with Rehearsal(folder, adult_tables(folder / "tables"), EXACT) as live:
        attacker = list(live.tables)[draw_attackers(Settings(attack="sign-flip"), 5).argmax()]
        honest = live.simulate()  # first, so that no site has to compile
        live.serve()
        live.join(*live.tables)
        start = time.monotonic()
        trained = live.train("honest")
        seconds = time.monotonic() - start
        times = [entry.time.timestamp() for entry in live.bundle("a").journal.entries()]
        compare("Adult, 5 sites, exact", live, trained, honest.model.parameters)

        fcfl = {"method": "fcfl", "rounds": 10}
        expected = live.simulate(**fcfl).model.parameters
        compare("The same, FCFL for 10 rounds", live, live.train("fcfl", **fcfl), expected)

        live.sites[attacker].stop()
        live.join(attacker, attack="sign-flip")
        unbroken = live.train("attacked", protect=True)
        compare(f"Protected, and site {attacker} flips signs", live, unbroken, None)

        live.sites["a"].stop()
        live.join("a")
        training = live.start_training("killed", protect=True)
        live.sites["a"].wait_for("round 5:").kill()
        live.join("a")
        live.sites["a"].wait_for("round 9:")
        training.kill()
        live.coordinator.kill()
        live.serve()
        name = "The same, `kill -9` of a site, then of the coordinator"
        compare(name, live, live.train("killed", protect=True), unbroken[1])
    return honest, seconds, float(np.median(np.diff(times)))


def heart(folder):
    with Rehearsal(
        folder, write_tables(folder / "tables", Settings(data=("heart",))), HEART
    ) as live:
        live.serve()
        live.join(*live.tables)
        compare(
            "Heart, 4 hospitals, exact", live, live.train("run"), live.simulate().model.parameters
        )


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def flower_fedavg(folder, run, rounds):
    """Seconds for `flwr run` on Flower's own programs, as they come but with no TLS."""
    schema, app, out = run.model.schema, folder / "peer", folder / "weights.npy"
    app.mkdir(parents=True)
    project = FLOWER_PROJECT.format(rounds=rounds, width=schema.width, out=out)
    (app / "pyproject.toml").write_text(project)
    (app / "peer.py").write_text(FLOWER_APP)
    port = free_port()
    link = f"127.0.0.1:{port}"
    (folder / "config.toml").write_text(
        f'[superlink]\ndefault = "here"\n[superlink.here]\naddress = "{link}"\ninsecure = true\n'
    )
    # Importing fairhold's runtime has turned off Flower's telemetry and installs in `os.environ`.
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"FLWR_HOME": str(folder), "PATH": programs}
    cohort, _ = encode_sites(load_sites(run.result.settings), schema)
    log = folder / "log.txt"
    with ExitStack() as stack:
        output = stack.enter_context(log.open("w"))

        def start(*command):
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
            stack.callback(process.wait)
            stack.callback(process.terminate)
            return process

        start("flower-superlink", "--insecure", "--host=127.0.0.1", f"--port={port}")
        wait_until(lambda: listening(port))
        table = np.column_stack([cohort.features.matrix(), cohort.labels])
        for client in range(len(cohort.names)):
            np.save(rows := folder / f"{client}.npy", table[cohort.client == client])
            own = ("--host=127.0.0.1", f"--port={free_port()}", f'--node-config=rows="{rows}"')
            start("flower-supernode", "--insecure", f"--superlink={link}", *own)
        wait_until(lambda: log.read_text().count("SuperNode ID") == len(cohort.names))
        began = time.monotonic()
        start("flwr", "run", str(app), "here", "--stream").wait(PATIENCE + 60 * rounds)
        seconds = time.monotonic() - began
    assert out.exists() and np.load(out).any(), log.read_text()
    return seconds


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        heading(
            *("Run", "Exchanges", "Accuracy / gap", "Excluded"),
            *("Largest difference in a parameter", "Files with the marker"),
        )
        run, seconds, exchange = adult(folder / "adult")
        if DATASETS["heart"].find():
            heart(folder / "heart")
        exchanges = run.result.rounds
        rounds = exchanges if "--full" in sys.argv else 3
        flower = flower_fedavg(folder / "flower", run, rounds)
    heading("Adult, 5 connected sites", "Exchanges", "Seconds to a model", "Seconds an exchange")
    row("`fairhold deploy train`", exchanges, f"{seconds:.1f}", f"{seconds / exchanges:.2f}")
    row("`flwr run` with Flower's FedAvg", rounds, f"{flower:.1f}", f"{flower / rounds:.2f}")
    print(f"\nOnce a run is under way, fairhold's median exchange takes {exchange:.2f} s.")


if __name__ == "__main__":
    main()
