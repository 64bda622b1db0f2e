"""The part of a run's settings that privacy sees, and what it cannot serve."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec

from fairhold.errors import InputError
from fairhold.federation.messages import Task
from fairhold.privacy.accounting import budget

CLIPPABLE_MODELS = ("logistic", "additive")


class PrivacySettings(msgspec.Struct, frozen=True):
    """Each field is the setting of the same name."""

    protect: bool | None = None
    privacy_epsilon: float | None = None
    privacy_delta: float = 1e-5
    rounds: int | None = None
    holdout: float = 0.0
    schema: str | None = None
    weight: str | None = None

    @classmethod
    def of(cls, settings: object) -> "PrivacySettings":
        """Taken from the whole."""
        return msgspec.convert(settings, cls, from_attributes=True)

    @property
    def exact(self) -> bool:
        """Whether figures leave the clients as they are."""
        return not self.protect and not self.privacy_epsilon

    @property
    def needs_summaries(self) -> bool:
        """With a declared schema they only serve to compare sites, which is worth no budget."""
        return not (self.schema and self.privacy_epsilon)

    def check(self, method: str, tasks: Iterable[Task], model: str) -> None:
        """Refuse a run whose messages cannot be clipped and noised, before any is sent."""
        if self.exact:
            return
        if not all(task.shares for task in tasks):
            raise self.cannot_protect(f"the method {method}")
        if model not in CLIPPABLE_MODELS:
            raise self.cannot_protect(f"the model {model}")
        self.check_rows()
        if self.privacy_epsilon:
            budget(self.privacy_epsilon, self.privacy_delta)  # the library may be missing

    def check_rows(self) -> None:
        """Refuse rows whose weight has no limit, unless statistics are exact."""
        if self.weight and not self.exact:
            raise self.cannot_protect("--weight, since one heavy row would stand out of any noise")

    @contextmanager
    def explaining_no_schema(self) -> Iterator[None]:
        """Say why noisy summaries may give no schema, if they give none."""
        try:
            yield
        except InputError as error:
            if self.schema or not self.privacy_epsilon:
                raise
            raise InputError(
                f"{error} Under differential privacy a client names only what many of its rows "
                "share. Declare the schema with --schema, or raise --privacy-epsilon."
            ) from None

    def cannot_protect(self, what: str) -> "Unprotectable":
        """The error for something that only exact statistics can serve."""
        if self.privacy_epsilon:
            return Unprotectable(f"--privacy-epsilon does not work with {what}.")
        return Unprotectable(
            f"Rows cannot be protected with {what}. To send exact statistics instead, pass "
            "--no-protect, which a real site accepts only if its policy has protect = false."
        )


class Unprotectable(InputError):
    """A run asks for something that cannot be clipped and noised."""
