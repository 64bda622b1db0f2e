"""Sealed bytes inside a Flower message.

The bytes go in the message itself, not through Flower's object store. A message then arrives
whole or not at all, where a sender that announces objects and never pushes them would keep the
reader waiting, and the proxy's limit on one request is a limit on one message.
"""

import secrets
import time

from flwr.app import ConfigRecord, Metadata, RecordDict
from flwr.app.message import make_message
from flwr.common.serde import message_to_proto
from flwr.proto.message_pb2 import Message, ObjectTree

LIFETIME = 7 * 24 * 3600.0
_NAME = "fairhold"


def wrap(
    sealed: bytes, run_id: int, source: int, destination: int, reply_to: Message | None = None
) -> tuple[Message, ObjectTree]:
    """A message, and the entry that the SuperLink files it under."""
    # Nobody can guess the identifier, and so nobody else can reply to the message.
    identifier = secrets.token_hex(32)
    metadata = Metadata(
        run_id=run_id,
        message_id=identifier,
        src_node_id=source,
        dst_node_id=destination,
        reply_to_message_id=reply_to.metadata.message_id if reply_to else "",
        group_id="",
        created_at=reply_to.metadata.created_at if reply_to else time.time(),
        ttl=LIFETIME,
        message_type="query",
    )
    content = RecordDict({_NAME: ConfigRecord({_NAME: sealed})})
    return message_to_proto(make_message(metadata, content)), ObjectTree(object_id=identifier)


def unwrap(message: Message) -> bytes:
    """The sealed bytes, or none if the message is of any other form."""
    values = (item.value for record in message.content.items for item in record.config_record.items)
    return next((value.bytes for value in values), b"")
