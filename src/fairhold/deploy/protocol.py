"""What the coordinator and a site say to each other, and the signatures that bind it.

The SuperLink does not check who a message claims to come from, and stores instructions that a
site pushes. So both ends sign what they send, and believe nothing else.
"""

import hashlib
from enum import Enum
from importlib.metadata import version
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from fairhold.auditing.question import Answer, Question
from fairhold.deploy.credentials import PrivateKey, PublicKey, is_signed, sign
from fairhold.federation.messages import Fields, Request
from fairhold.result import Verdict
from fairhold.schema.definition import Schema
from fairhold.schema.summary import Summary
from fairhold.settings import Settings
from fairhold.storage import pack, unpack

VERSION = 2
FAIRHOLD = version("fairhold")
"""Both ends must run the same code, or they might encode rows differently in silence."""

Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
"""Sites name files after these."""
_Version = Annotated[str, Meta(pattern=r"\A[\w.+!]{1,40}\Z")]


class Refusal(Enum):
    """All that a site ever tells the coordinator about a failure. The rest stays at the site.

    Logs store these words, so they cannot change.
    """

    LABEL = "its policy allows another label"
    SENSITIVE = "its policy does not allow those sensitive attributes"
    COLUMNS = "its policy does not allow that column to be read as categories"
    SPLIT = "its policy fixes another holdout or seed"
    PERSON = "its policy names another column as the person"
    CODE = "its policy does not allow the code that was named"
    MISSING = "its policy does not allow those codes for a missing value"
    WEIGHT = "its policy does not allow that column of weights"
    SCORES = "its policy does not let an audit read those columns"
    RANGE = "its scores do not lie between 0 and 1, so give --range and --threshold"
    EXACT = "its policy does not allow exact statistics"
    UNPROTECTED = "it cannot protect its rows under that method or model"
    SUBSET = "it hides small strata, so a run must use all of its policy's sensitive attributes"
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


class Delivery(msgspec.Struct, frozen=True, tag=True):
    """The end of a run, as one site is told it. It holds no site's counts."""

    model: bytes
    """The contents of the model's file."""
    verdict: Verdict
    excluded: bool
    """Whether this site was left out of the model."""


class Dismissal(msgspec.Struct, frozen=True, tag=True):
    """Tells a site that did not enrol why the run goes on without it."""

    reason: str


Notice = Delivery | Dismissal


class Inquiry(msgspec.Struct, frozen=True):
    """An audit's question, with the files of the models that it is about."""

    question: Question
    models: tuple[bytes, ...]


class Instruction(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """With nothing but terms, it asks for the summary. They come until the site has them."""

    heading: Heading
    terms: Terms | None
    request: Request | None
    notice: Notice | None = None
    inquiry: Inquiry | None = None


class Reply(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A summary, a task's fields, an audit's answer or a refusal. With none, a receipt."""

    heading: Heading
    summary: Summary | None = None
    fields: Fields | None = None
    refusal: Refusal | None = None
    answer: Answer | None = None
    trained_on: bool = False
    """Whether the audited model was trained on the table that gave the answer."""


Signed = TypeVar("Signed", Instruction, Reply)


class Rejected(Exception):
    """A message was not signed by its supposed sender, or cannot be read."""


class OtherVersion(Rejected):
    """A message was signed by its sender, which runs another version of fairhold."""


def digest(value: object) -> str:
    """A short name for a value."""
    return hashlib.sha256(pack(value)).hexdigest()[:32]


def seal(message: Instruction | Reply, key: PrivateKey) -> bytes:
    """Encode and sign."""
    return _seal(pack(message), type(message), key)


def version_alone(key: PrivateKey) -> bytes:
    """The reply to an instruction of another version, whose heading cannot be read."""
    return _seal(b"", Reply, key)


def unseal(sealed: bytes, kind: type[Signed], key: PublicKey) -> Signed:
    """Check the signature, and only then decode."""
    try:
        protocol, signature, body = unpack(sealed, tuple[int, bytes, bytes])
        if not is_signed(key, _purpose(kind, protocol) + body, signature):
            raise Rejected("did not bear its sender's signature")
        if protocol != VERSION:
            raise OtherVersion(f"came from another version of fairhold than {FAIRHOLD}")
        sender, message = unpack(body, tuple[_Version, bytes])
        if sender != FAIRHOLD:
            raise OtherVersion(f"came from fairhold {sender}, not {FAIRHOLD}")
        return unpack(message, kind)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise Rejected("was malformed") from None


def _seal(message: bytes, kind: type, key: PrivateKey) -> bytes:
    body = pack((FAIRHOLD, message))
    return pack((VERSION, sign(key, _purpose(kind, VERSION) + body), body))


def _purpose(kind: type, protocol: int) -> bytes:
    """Keeps these signatures apart from each other, and from Flower's, made with the same key."""
    return f"fairhold {kind.__name__} {protocol}\n".encode()
