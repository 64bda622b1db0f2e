"""`fairhold list`."""

import click

from fairhold.cli.terminal import say, show_table

_BINARY_NOTE = "(2) Defined only for two classes."


@click.command()
@click.argument("kind", required=False, type=click.Choice(["methods", "attacks", "data"]))
def command(kind: str | None) -> None:
    """List the methods, attacks and data sets."""
    for name, show in {"methods": _methods, "attacks": _attacks, "data": _data}.items():
        if kind in (None, name):
            show()
            say()


def _methods() -> None:
    from fairhold.methods import BINARY_ONLY, METHODS, OUR_READINGS

    rows = [
        (name + " *" * (name in OUR_READINGS) + " (2)" * (name in BINARY_ONLY), text)
        for name, text in METHODS.items()
    ]
    show_table(["Methods", ""], rows)
    say("* Our own reading of an outline of the method. Do not cite its figures as the authors'.")
    say(_BINARY_NOTE)
    say("Stages joined by + run left to right, as in multi-krum+fcfl.")


def _attacks() -> None:
    from fairhold.attacks import ATTACKS, BINARY_ONLY

    rows = [
        (name + " (2)" * (name in BINARY_ONLY), (kind.__doc__ or "").partition("\n")[0])
        for name, kind in ATTACKS.items()
    ]
    show_table(["Attacks", ""], rows)
    say(_BINARY_NOTE)
    say("Attacks joined by + combine, as in label-flip+false-rates.")


def _data() -> None:
    from fairhold.data.datasets import DATASETS, data_folder

    rows = [
        (name, "at hand" if each.find() else f"needs {each.files[0]}", each.description)
        for name, each in DATASETS.items()
    ]
    show_table(["Data sets", "", ""], rows)
    say(f"Files are looked for in {data_folder()}. To learn where to get one, train on its name.")
