"""The coordinator's folder: its certificates and keys, and the roster of sites."""

import re
import secrets
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from fairhold.deploy import credentials
from fairhold.deploy.credentials import PublicKey
from fairhold.deploy.documents import read_document, write_document
from fairhold.deploy.policy import Policy
from fairhold.deploy.site import bundle
from fairhold.errors import InputError, unknown
from fairhold.storage import write_atomically

DEFAULT_PORT = 8443
_SITE_NAME = re.compile(r"\w[\w.-]{0,63}")


class _Coordinator(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    address: Annotated[str, Meta(description="The host and port at which sites reach it.")]


@dataclass(frozen=True)
class Consortium:
    """The folder that `fairhold deploy init` makes. Whoever can read it is the operator."""

    folder: Path

    @classmethod
    def create(
        cls, folder: Path, address: str, policy: Policy, sites: Mapping[str, PublicKey | None]
    ) -> Self:
        """Make the certificates and keys, and a bundle for each site that proposes `policy`."""
        host, port = split_address(address)
        _check_sites({}, sites)
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} is not an empty folder, and keys are never replaced.")
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        (folder / "sites").mkdir()
        consortium, certificates = cls(folder), credentials.issue_certificates(host)
        consortium.authority.write_bytes(certificates.authority)
        (folder / "server.pem").write_bytes(certificates.server)
        for path, secret in {
            folder / "server.key": certificates.server_key,
            folder / "coordinator.key": credentials.private_bytes(credentials.new_key()),
            consortium.link_secret: secrets.token_bytes(32),
        }.items():
            credentials.write_secret(path, secret)
        write_document(folder / bundle.POLICY_FILE, policy)
        write_document(folder / "coordinator.toml", _Coordinator(join_address(host, port)))
        for name, key in sites.items():
            consortium.enrol(name, key)
        return consortium

    @cached_property
    def address(self) -> str:
        """Where sites reach the coordinator."""
        return read_document(self.folder / "coordinator.toml", _Coordinator).address

    @cached_property
    def policy(self) -> Policy:
        """The policy proposed to the sites, which gives a run its default settings."""
        return read_document(self.folder / bundle.POLICY_FILE, Policy)

    @cached_property
    def key(self) -> credentials.PrivateKey:
        """The key that signs instructions."""
        return credentials.read_private_key(self.folder / "coordinator.key")

    @property
    def authority(self) -> Path:
        """The certificate authority."""
        return self.folder / bundle.AUTHORITY_FILE

    @property
    def link_secret(self) -> Path:
        """What it takes to execute a run on the SuperLink."""
        return self.folder / "superlink.secret"

    @property
    def link_port(self) -> Path:
        """While the SuperLink is up, the file that holds its port on loopback."""
        return self.folder / "superlink.port"

    def roster(self) -> dict[str, PublicKey]:
        """Each enrolled site's public key, in the order of their names."""
        roster = {}
        for file in sorted((self.folder / "sites").glob("*.pub"), key=lambda file: file.stem):
            try:
                roster[file.stem] = credentials.read_public_key(file)
            except InputError:
                if file.exists():  # or else the operator has removed the site just now
                    raise
        return roster

    def members(self) -> dict[str, PublicKey]:
        """The roster, which must not be empty."""
        if not (roster := self.roster()):
            raise InputError("No site is enrolled. Add one with `fairhold deploy enrol`.")
        return roster

    def bundle_of(self, name: str) -> Path:
        """Where a site's bundle waits to be handed over."""
        return self.folder / "bundles" / name

    def enrol(self, name: str, key: PublicKey | None = None) -> Path:
        """Add a site and make its bundle. Unless it brings a public key, the bundle has a key."""
        membership = bundle.Enrolment(name, self.address)
        _check_sites(self.roster(), {name: key})
        folder = self.bundle_of(name)
        if folder.exists():
            raise InputError(f"{folder} holds an earlier bundle. Move it away first.")
        folder.mkdir(mode=0o700, parents=True)
        if key is None:
            private = credentials.new_key()
            key = private.public_key()
            credentials.write_secret(
                folder / bundle.SITE_KEY_FILE, credentials.private_bytes(private)
            )
        write_document(folder / bundle.SITE_FILE, membership)
        for file in (bundle.POLICY_FILE, bundle.AUTHORITY_FILE):
            shutil.copy(self.folder / file, folder)
        signer = credentials.public_bytes(self.key.public_key())
        (folder / bundle.COORDINATOR_KEY_FILE).write_bytes(signer)
        write_atomically(self.folder / "sites" / f"{name}.pub", credentials.public_bytes(key))
        return folder

    def remove(self, name: str) -> None:
        """Take a site off the roster, so that its key is no longer accepted."""
        if name not in (roster := self.roster()):
            raise unknown("site", name, roster)
        (self.folder / "sites" / f"{name}.pub").unlink()


def split_address(address: str) -> tuple[str, int]:
    """The host and port of HOST[:PORT]."""
    try:
        parts = urlsplit(f"//{address}")
        if parts.netloc == address and re.fullmatch(r"[a-z\d.:-]+", parts.hostname or ""):
            return str(parts.hostname), parts.port or DEFAULT_PORT
    except ValueError:
        pass
    raise InputError(
        f"Write an address as HOST:PORT, such as fl.example.org:8443, not {address!r}."
    )


def join_address(host: str, port: int) -> str:
    """HOST:PORT, with an IPv6 host in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _check_sites(roster: Mapping[str, PublicKey], new: Mapping[str, PublicKey | None]) -> None:
    known: dict[str, PublicKey | None] = dict(roster)
    for name, key in new.items():
        if not _SITE_NAME.fullmatch(name):
            raise InputError(
                f"{name!r} cannot name a site: use up to 64 letters, digits, '-', '_' and '.'."
            )
        for other, other_key in known.items():
            if other.casefold() == name.casefold():
                raise InputError(f"There is already a site called {other!r}.")
            if key and key == other_key:
                raise InputError(f"{name!r} has the same key as {other!r}, and needs its own.")
        known[name] = key
