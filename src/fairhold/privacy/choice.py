"""Which guard a run's settings call for."""

from collections.abc import Callable

from fairhold.federation.messages import Task
from fairhold.privacy.curator import Curator
from fairhold.privacy.guard import Guard, Protector
from fairhold.privacy.ledger import Ledger
from fairhold.privacy.settings import PrivacySettings
from fairhold.settings import MIN_ROWS


def guard_for(
    settings: PrivacySettings,
    tasks: tuple[Task, ...],
    secret: Callable[[], bytes],
    min_rows: int = MIN_ROWS,
    ledger: Ledger | None = None,
    run: str = "",
) -> Guard:
    """The clients' side of a run that may ask these tasks."""
    if settings.privacy_epsilon:
        ledger = ledger or Ledger()
        return Curator(min_rows=min_rows, settings=settings, tasks=tasks, ledger=ledger, run=run)
    if settings.protect:
        return Protector(min_rows=min_rows, secret=secret())
    return Guard(min_rows=min_rows)
