"""The `fairhold` command. Each subcommand is a module, imported only when it is run."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from fairhold.cli.terminal import printable
from fairhold.errors import InputError, RunError, unknown

COMMANDS = {
    "train": "Train a fair model, and write its report.",
    "predict": "Predict each row of a table with a saved model.",
    "audit": "Audit a saved model on one table, or on one for each site.",
    "audit-scores": "Audit any model, from a column of its scores or decisions.",
    "report": "Write a run's model card, or its report with your own text.",
    "curve": "Show what each of several fairness targets costs in accuracy.",
    "export": "Export a saved model to ONNX.",
    "list": "List the methods, attacks and data sets.",
    "sweep": "Run a grid of data, methods, attacks and seeds.",
    "reproduce": "Reproduce the paper's figures and observations.",
    "leaderboard": "Rank methods by their worst attack.",
    "deploy": "Run a real federation on Flower.",
}
"""`fairhold NAME` runs `command` in `fairhold.cli.NAME`."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise unknown("command", cmd_name, COMMANDS)
        module = cmd_name.replace("-", "_")
        command: click.Command = import_module(f"fairhold.cli.{module}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A name that the terminal's encoding lacks must not turn a finished run into a failure.
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `fairhold list | head` expects.
        except (InputError, RunError, OSError, MemoryError) as error:
            click.ClickException(printable(_describe(error), keep="\n")).show()
            ctx.exit(2 if isinstance(error, InputError) else 1)


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    return str(error)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="fairhold")
def main() -> None:
    """Federated learning that resists Byzantine clients and stays fair between groups.

    Try: fairhold train adult --attack sign-flip --out runs/adult
    """
    # Numba and Polars make many objects that live to the end. Searching them for garbage, as they
    # are imported and again at exit, would take longer than most runs train for.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
