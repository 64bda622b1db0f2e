"""A federation of real `fairhold deploy` processes on loopback, for tests and benchmarks."""

import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from fairhold.data.sites import load_sites
from fairhold.deploy.site.bundle import Bundle
from fairhold.deploy.transport import supernode
from fairhold.deploy.transport.superlink import free_port
from fairhold.outputs import load_result
from fairhold.settings import Settings, parse_settings
from fairhold.simulation import simulate
from fairhold.trained import TrainedModel

MARKER = "zq-marker-7431"
ADULT = {"label": "income", "positive": ">50K", "sensitive": "sex", "drop": ["fnlwgt", "split"]}
EXACT = ADULT | {"protect": False}
PATIENCE = 240


def write_tables(folder, settings, names=None, every=1):
    """A simulation's clients as files, with the marker in an identifier and in a few rows."""
    sites = load_sites(settings)
    folder.mkdir(parents=True, exist_ok=True)
    tables = {}
    for client, name in enumerate(names or sites.names):
        rows = sites.table.filter(sites.client == client).gather_every(every)
        number = pl.int_range(pl.len())
        rows = rows.with_columns(
            patient=pl.format(MARKER + "-{}", number),
            ward=pl.when(number < 3).then(pl.lit(MARKER)).otherwise(pl.format("w{}", number % 2)),
        )
        tables[name] = folder / f"{name}.csv"
        rows.write_csv(tables[name])
    return tables


def adult_tables(folder, names="abcde", every=1):
    return write_tables(folder, Settings(data=("adult",), clients=len(names)), names, every)


def flags(settings):
    """Settings as a command line."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in settings.items()}
    pairs = [(key.replace("_", "-"), each) for key, value in lists.items() for each in value]
    return [
        f"--{'' if each else 'no-'}{key}" if isinstance(each, bool) else f"--{key}={each}"
        for key, each in pairs
    ]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


class Process:
    """One `fairhold deploy` command, with all that it prints in a file."""

    def __init__(self, log, *arguments):
        self.log = log
        with log.open("w") as file:
            command = [sys.executable, "-m", "fairhold", "deploy", *map(str, arguments)]
            self.popen = subprocess.Popen(command, stdout=file, stderr=file)

    @property
    def output(self):
        return self.log.read_text()

    def wait_for(self, text):
        wait_until(lambda: text in self.output or self.popen.poll() is not None)
        assert text in self.output, self.output
        return self

    def finish(self):
        return self.popen.wait(PATIENCE)

    def kill(self):
        self.popen.kill()
        self.finish()

    def stop(self):
        self.popen.terminate()
        return self.finish()


class Rehearsal:
    """A coordinator and its sites. Leaving the `with` block ends every process."""

    def __init__(self, folder: Path, tables, agreed=ADULT):
        self.root, self.folder, self.tables, self.agreed = folder, folder / "fed", tables, agreed
        self.address = f"127.0.0.1:{free_port()}"
        self.processes, self.sites = [], {}
        sites = flags(agreed | {"site": list(tables), "address": self.address})
        made = self.start("init", self.folder, *sites)
        assert made.finish() == 0, made.output
        (self.folder / "bundles").rename(folder / "bundles")  # handed over

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.popen.terminate()
        for process in self.processes:
            process.finish()

    def start(self, *arguments):
        log = self.root / f"{len(self.processes)}-{arguments[0]}.txt"
        self.processes.append(Process(log, *arguments))
        return self.processes[-1]

    def bundle(self, name):
        return Bundle(self.root / "bundles" / name)

    def serve(self, *options):
        self.coordinator = self.start("serve", self.folder, *options)
        return self.coordinator.wait_for("Listening")

    def join(self, *names, attack=None):
        drill = ["--attack", attack] if attack else []
        for name in names:
            self.sites[name] = self.start(
                "join", self.bundle(name).folder, self.tables[name], *drill
            )
        for name in names:
            self.sites[name].wait_for("Connected")

    def start_training(self, out, **settings):
        return self.start("train", self.folder, "--out", self.root / out, *flags(settings))

    def train(self, out, **settings):
        """The result and the parameters of a run that must succeed."""
        training = self.start_training(out, **settings)
        assert training.finish() == 0, training.output
        return load_result(self.root / out), TrainedModel.load(self.root / out).parameters

    def simulate(self, **settings):
        data = [str(path) for path in self.tables.values()]
        return simulate(parse_settings(self.agreed | settings | {"data": data}))

    def files_with(self, text):
        """The coordinator's files, its output and the sites' messages that hold the text."""
        private = (*self.tables.values(), *self.root.glob("*-join.txt"))
        files = (path for path in self.root.rglob("*") if path.is_file() and path not in private)
        return [path for path in files if text.encode() in path.read_bytes()]

    @contextmanager
    def stand_in(self, name, answerer):
        """Play a site from a thread, with its real key and connection."""
        bundle, leave = self.bundle(name), threading.Event()
        with supernode.fleet_client(bundle) as client, supernode.session(bundle, client) as node:

            def answer():
                while not leave.wait(0.05):
                    supernode.answer_next(client, node, answerer)

            thread = threading.Thread(target=answer)
            thread.start()
            try:
                yield client, node
            finally:
                leave.set()
                thread.join()


def distance(parameters, run):
    return float(np.abs(parameters - run.model.parameters).max())
