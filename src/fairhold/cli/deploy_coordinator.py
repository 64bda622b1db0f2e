"""The operator's commands under `fairhold deploy`."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path

import click

from fairhold.cli.deploy_service import report, until_stopped
from fairhold.cli.options import out_folder, overwrite_flag, settings_options
from fairhold.cli.terminal import compile_notice, progress_bar, say
from fairhold.errors import InputError, RunError
from fairhold.settings import Settings

_SIMULATION_ONLY = ("data", "client_column", "clients", "alpha", "attack", "attackers")
_PROPOSED = (
    *("label", "positive", "multiclass", "sensitive", "drop", "categorical", "holdout", "seed"),
    *("missing", "person", "weight", "protect", "privacy_epsilon", "privacy_delta"),
)

federation = click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
deadline_option = click.option(
    "--deadline",
    type=click.FloatRange(0, min_open=True),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="How long a round waits for a site.",
)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--address",
    required=True,
    metavar="HOST:PORT",
    help="Where the sites will reach this machine. It goes into the certificate.",
)
@click.option(
    "--site",
    "sites",
    multiple=True,
    metavar="NAME[=KEY.pub]",
    help="A site, with its public key if it brings its own. Repeatable.",
)
@click.option(
    "--score",
    "scores",
    multiple=True,
    metavar="COL",
    help="A column of a model's scores or decisions, which an audit may read. Repeatable.",
)
@partial(settings_options, omit=set(Settings.__struct_fields__) - set(_PROPOSED))
def init(
    settings: Settings, folder: Path, address: str, sites: tuple[str, ...], scores: tuple[str, ...]
) -> None:
    """Make the certificates, the keys and a bundle for each site.

    The settings make the policy that each bundle proposes to its site, and the defaults of train.
    """
    from fairhold.deploy.coordinator.consortium import Consortium
    from fairhold.deploy.credentials import read_public_key
    from fairhold.deploy.policy import Policy

    keys = {}
    for name, _, file in (site.partition("=") for site in sites):
        if name in keys:
            raise InputError(f"The site {name!r} is named twice.")
        keys[name] = read_public_key(Path(file).expanduser()) if file else None
    consortium = Consortium.create(folder, address, Policy.proposing(settings, scores), keys)
    say(f"Made {folder}, for a coordinator at {consortium.address}. Keep it secret.")
    if keys:
        say(f"Move each folder in {folder / 'bundles'} to its site, by a channel that you trust.")


@click.command()
@federation
@click.argument("name")
@click.option(
    "--public-key",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The site's own ECDSA key, in OpenSSH's format. Otherwise the bundle gets a new key.",
)
def enrol(folder: Path, name: str, public_key: Path | None) -> None:
    """Add a site, and make its bundle."""
    from fairhold.deploy.coordinator.consortium import Consortium
    from fairhold.deploy.credentials import read_public_key

    bundle = Consortium(folder).enrol(name, read_public_key(public_key) if public_key else None)
    say(f"Enrolled {name}. Move {bundle} to it, by a channel that you trust.")


@click.command()
@federation
@click.argument("name")
def remove(folder: Path, name: str) -> None:
    """Stop accepting a site's key."""
    from fairhold.deploy.coordinator.consortium import Consortium

    Consortium(folder).remove(name)
    say(f"Removed {name}.")


@click.command()
@federation
@click.option(
    "--listen",
    metavar="HOST:PORT",
    help="By default the address's port, on every interface unless the address is loopback.",
)
@click.option(
    "--max-reply",
    type=click.IntRange(1, 2000),
    default=64,
    show_default=True,
    metavar="MB",
    help="The largest message that a site may send.",
)
def serve(folder: Path, listen: str | None, max_reply: int) -> None:
    """Start the coordinator: Flower's SuperLink, behind nginx."""
    from fairhold.deploy.coordinator.consortium import Consortium
    from fairhold.deploy.transport import superlink

    with until_stopped():
        superlink.serve(Consortium(folder), listen, max_reply, report)


@click.command()
@federation
@out_folder
@overwrite_flag
@deadline_option
@partial(settings_options, omit=_SIMULATION_ONLY)
def train(settings: Settings, folder: Path, out: Path, overwrite: bool, deadline: float) -> None:
    """Train with the sites, and write what `fairhold train` writes.

    If the run is stopped or killed, the same command carries on from its last round.
    """
    from fairhold.cli.summary import show_run
    from fairhold.deploy.coordinator import run as coordinator
    from fairhold.deploy.coordinator.consortium import Consortium
    from fairhold.outputs import CHECKPOINT_FILE, claim_folder, write_run

    if settings.data or settings.attack:
        raise InputError("A deployed run takes no data and no attack: each site brings its own.")
    click.get_current_context().with_resource(claim_folder(out, overwrite))
    checkpoint = out / CHECKPOINT_FILE
    if checkpoint.exists():
        report(f"Resuming from {checkpoint}.")
    try:
        with compile_notice(), progress_bar("Training") as progress:
            run = coordinator.train(
                Consortium(folder),
                settings,
                checkpoint,
                deadline=deadline,
                report=report,
                progress=progress,
                warn=_offer_to_stop,
            )
    except KeyboardInterrupt:
        raise RunError("Stopped. The same command carries on.") from None
    write_run(run, out)
    for name in (CHECKPOINT_FILE, coordinator.PLAN_FILE):
        (out / name).unlink(missing_ok=True)
    show_run(run, out)


def _offer_to_stop(warning: str) -> None:
    report(warning)
    if sys.stdin.isatty() and not click.confirm("Spend the rest of this run's budget?", err=True):
        raise RunError(
            "Stopped, with little of the budget spent. The same command carries on, and other "
            "settings need another --out."
        )
