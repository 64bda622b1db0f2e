"""A site's folder: how to reach and recognise the coordinator, the site's key, and its policy."""

import secrets
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from fairhold.deploy import credentials
from fairhold.deploy.documents import read_document
from fairhold.deploy.policy import Policy
from fairhold.deploy.site.journal import Journal
from fairhold.errors import InputError
from fairhold.privacy.ledger import LEDGER_FILE, Ledger

SITE_FILE = "site.toml"
POLICY_FILE = "policy.toml"
AUTHORITY_FILE = "ca.pem"
COORDINATOR_KEY_FILE = "coordinator.pub"
SITE_KEY_FILE = "site.key"
SECRET_FILE = "noise.secret"
_SECRET_BYTES = 32


class Enrolment(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The contents of `site.toml`."""

    name: Annotated[str, Meta(description="The name that the coordinator enrolled this site by.")]
    address: Annotated[str, Meta(description="The coordinator's host and port.")]


@dataclass(frozen=True)
class Bundle:
    """The folder that the operator hands to a site. The site's log is kept in it too."""

    folder: Path
    key_file: Path | None = None
    """The site's private key, where it brought its own and keeps it elsewhere."""

    @cached_property
    def membership(self) -> Enrolment:
        """The site's name and the coordinator's address."""
        return read_document(self.folder / SITE_FILE, Enrolment)

    @cached_property
    def policy(self) -> Policy:
        """What the site allows."""
        return read_document(self.folder / POLICY_FILE, Policy)

    @cached_property
    def key(self) -> credentials.PrivateKey:
        """The key that the site connects and signs with."""
        path = self.key_file or self.folder / SITE_KEY_FILE
        if not path.is_file():
            raise InputError(f"There is no private key at {path}. Name the site's own with --key.")
        return credentials.read_private_key(path)

    @cached_property
    def coordinator_key(self) -> credentials.PublicKey:
        """The key that every instruction must be signed with."""
        return credentials.read_public_key(self.folder / COORDINATOR_KEY_FILE)

    @property
    def authority(self) -> Path:
        """The only certificate authority that the site trusts."""
        return self.folder / AUTHORITY_FILE

    @property
    def journal(self) -> Journal:
        """The log of what the site sent."""
        return Journal(self.folder / "log")

    @property
    def ledger(self) -> Ledger:
        """What the site has spent of its policy's privacy budget."""
        policy = self.policy
        return Ledger(self.folder / LEDGER_FILE, policy.privacy_epsilon, policy.privacy_delta)

    def secret(self) -> bytes:
        """What the site's noise is drawn from. It is made here, so the operator never has it."""
        path = self.folder / SECRET_FILE
        if not path.exists():
            credentials.write_secret(path, secrets.token_bytes(_SECRET_BYTES))
        if len(secret := path.read_bytes()) != _SECRET_BYTES:
            raise InputError(f"{path} is damaged. Restore it, or delete it to have a new one made.")
        return secret

    @property
    def runs(self) -> Path:
        """Where each finished run's model and report are kept, in a folder of their own."""
        return self.folder / "runs"
