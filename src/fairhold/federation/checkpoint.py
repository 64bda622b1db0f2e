"""Saving a run between two steps, so that it resumes as if it had never stopped."""

from dataclasses import dataclass
from pathlib import Path

from fairhold.arrays import Floats
from fairhold.errors import InputError
from fairhold.federation.messages import Fields
from fairhold.federation.server import Roll
from fairhold.result import Progress
from fairhold.storage import load_record, save_record, stored_version

VERSION = 2


@dataclass(frozen=True)
class Snapshot:
    """A run between two steps. Generators are derived from the round, so they need no saving."""

    run: str
    state: bytes
    ledger: Roll
    memory: Fields
    buffers: Floats
    history: list[Progress]


@dataclass(frozen=True)
class Checkpoint:
    """Where one run's snapshots go."""

    path: Path
    run: str
    """A digest of the settings and the data, which keeps another run from resuming this one."""
    interval: float
    """Seconds between saves."""

    def save(self, snapshot: Snapshot) -> None:
        """Replace the saved snapshot."""
        save_record(self.path, "checkpoint", VERSION, snapshot)

    @property
    def is_first_format(self) -> bool:
        """Format 1's digest is of settings and a schema that have since gained fields, so such a
        checkpoint is matched to the run by its census and its model's size."""
        return stored_version(self.path) == 1

    def load(self) -> Snapshot | None:
        """The saved snapshot, if there is one."""
        if not self.path.exists():
            return None
        snapshot = load_record(self.path, "checkpoint", VERSION, Snapshot)
        if snapshot.run != self.run and not self.is_first_format:
            raise InputError(
                f"{self.path} belongs to an unfinished run with other settings or data. Repeat "
                "that run to finish it, or delete the file, or choose another folder."
            )
        return snapshot
