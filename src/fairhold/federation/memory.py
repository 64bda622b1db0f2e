"""Refuse an exchange that cannot fit in memory, before any client is asked."""

from functools import cache
from math import prod

import psutil

from fairhold.errors import InputError
from fairhold.federation.messages import Request, Setup, Task
from fairhold.models.compiled import CompiledModel

COPIES, COPIES_IF_REPEATED = 2, 6
"""A run's peak over the size of its replies, rounded down. A repeated task's replies are also
compared with the last round's."""


def check_memory(task: Task, setup: Setup, request: Request, clients: int) -> None:
    """Refuse replies from so many clients, if this machine could not work on them."""
    numbers = clients * sum(prod(field.shape) for field in task.form(setup, request).values())
    width = 8 if isinstance(setup.model, CompiledModel) else 4
    needed = numbers * width * (COPIES_IF_REPEATED if task.repeated else COPIES)
    require_memory(needed, setup, clients)


def require_memory(needed: int, setup: Setup, clients: int) -> None:
    """Refuse to hold so many bytes for so many clients, if this machine has fewer."""
    if needed > installed():
        raise InputError(
            f"{clients:,} clients, {len(setup.strata):,} strata and {setup.model.size:,} "
            f"parameters need over {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{installed() / 1e9:,.1f} GB. Use fewer clients or groups, or a smaller model."
        )


@cache
def installed() -> int:
    """The machine's memory, in bytes."""
    return int(psutil.virtual_memory().total)
