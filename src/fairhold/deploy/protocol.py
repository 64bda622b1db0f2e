"""What the coordinator and a site say to each other, and the signatures that bind it.

The SuperLink does not check who a message claims to come from, and stores instructions that a
site pushes. So both ends sign what they send, and believe nothing else.
"""

import hashlib
from enum import Enum
from typing import Annotated, TypeVar

import msgspec
from flwr.supercore.primitives.asymmetric import sign_message, verify_signature
from msgspec import Meta

from fairhold.deploy.credentials import PrivateKey, PublicKey
from fairhold.federation.messages import Fields, Request
from fairhold.schema.definition import Schema
from fairhold.schema.summary import Summary
from fairhold.settings import Settings
from fairhold.storage import pack, unpack

VERSION = 1

Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
"""Sites name files after these."""


class Refusal(Enum):
    """All that a site ever tells the coordinator about a failure. The rest stays at the site."""

    LABEL = "its policy allows another label"
    SENSITIVE = "its policy does not allow those sensitive attributes"
    COLUMNS = "its policy does not allow that column to be read as categories"
    SPLIT = "its policy fixes another holdout or seed"
    CODE = "its policy does not allow the code that was named"
    PRIVACY = "its privacy budget does not allow the run"
    CHANGED = "its table or the run's terms changed during the run"
    TOO_LARGE = "its reply was larger than the coordinator accepts"
    FAILED = "it failed, and has the cause in its own log"


class Refused(Exception):
    """Raised at a site to refuse. The message is for the site's own log alone."""

    def __init__(self, refusal: Refusal, message: str) -> None:
        super().__init__(message)
        self.refusal = refusal


class Terms(msgspec.Struct, frozen=True):
    """What a site must know of a run. Until the summaries are in, there is no schema."""

    settings: Settings
    tolerate: int
    schema: Schema | None = None


class Heading(msgspec.Struct, frozen=True):
    """Which question, put to whom. A reply repeats its instruction's heading."""

    run: Token
    round: Annotated[int, Meta(ge=0, lt=10**6)]
    site: str
    digest: Token
    """Of the question, since a resumed run may put another one in the same round."""


class Instruction(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """With no request, it asks for the site's summary. Terms come until the site has them."""

    heading: Heading
    terms: Terms | None
    request: Request | None


class Reply(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A summary, a task's fields, or a refusal."""

    heading: Heading
    summary: Summary | None = None
    fields: Fields | None = None
    refusal: Refusal | None = None


Signed = TypeVar("Signed", Instruction, Reply)


class Rejected(Exception):
    """A message was not signed by its supposed sender, or cannot be read."""


def digest(value: object) -> str:
    """A short name for a value."""
    return hashlib.sha256(pack(value)).hexdigest()[:32]


def seal(message: Instruction | Reply, key: PrivateKey) -> bytes:
    """Encode and sign."""
    body = pack(message)
    return pack((VERSION, sign_message(key, _purpose(type(message)) + body), body))


def unseal(sealed: bytes, kind: type[Signed], key: PublicKey) -> Signed:
    """Check the signature, and only then decode."""
    try:
        version, signature, body = unpack(sealed, tuple[int, bytes, bytes])
        if version != VERSION:
            raise Rejected("came from another version of fairhold")
        if not verify_signature(key, _purpose(kind) + body, signature):
            raise Rejected("did not bear its sender's signature")
        return unpack(body, kind)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise Rejected("was malformed") from None


def _purpose(kind: type) -> bytes:
    """Keeps these signatures apart from each other, and from Flower's, made with the same key."""
    return f"fairhold {kind.__name__} {VERSION}\n".encode()
