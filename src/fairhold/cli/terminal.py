"""Writing to a terminal: users' text stays text, and long work shows its progress."""

from __future__ import annotations

import sys
import unicodedata
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from rich.console import Console

_WIDEST = 200
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str, keep: str = "") -> str:
    """Spell out the characters that would move the cursor, recolour or reorder a terminal."""
    return "".join(
        ascii(character)[1:-1] if character not in keep and _controls(character) else character
        for character in text
    )


def _controls(character: str) -> bool:
    return (
        unicodedata.category(character) in ("Cc", "Cs")
        or unicodedata.bidirectional(character) in _REORDERING
    )


def console(stderr: bool = False, width: int | None = None) -> Console:
    """A rich console that reads no markup in what it prints."""
    from rich.console import Console

    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def say(text: str = "", *, style: str | None = None, stderr: bool = False) -> None:
    """Print one paragraph. The terminal wraps it, so that paths and commands can be copied."""
    console(stderr).print(printable(text), style=style, soft_wrap=True)


def show_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print rows of text in columns."""
    from rich.table import Column, Table

    columns = (Column(printable(heading), overflow="fold") for heading in headings)
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    # A file or a pipe has no width, and a row that is folded is harder to search.
    (console() if sys.stdout.isatty() else console(width=_WIDEST)).print(table)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """A callback `progress(done, total)` that draws a bar, if a person is there to see it."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress

    columns = (
        progress.TextColumn(printable(description), markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def compile_notice() -> Iterator[None]:
    """Say, once, why the first run after an install is slower than the next."""
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                self.said = True
                message = "Compiling for this machine. It takes a few seconds, on the first run."
                click.echo(message, file=sys.stderr)

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield
