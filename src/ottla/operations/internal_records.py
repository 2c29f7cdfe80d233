"""Decodes the records of `__consumer_offsets` and `__transaction_state` into plain data, fit for JSON."""

import base64
import contextlib
import re
from typing import Any

import msgspec

from ottla.protocol import consumer_protocol, offsets_topic, transactions_topic
from ottla.protocol.codec import READ_ERRORS
from ottla.protocol.consumer_protocol import ConsumerProtocolAssignment, ConsumerProtocolSubscription, decode_embedded
from ottla.protocol.ids import format_id
from ottla.protocol.schema import NO_UUID, Message

OFFSETS_TOPIC = "__consumer_offsets"
TRANSACTIONS_TOPIC = "__transaction_state"

# By their numbers in the log.
_TRANSACTION_STATUSES = dict(
    enumerate(
        (
            "Empty",
            "Ongoing",
            "PrepareCommit",
            "PrepareAbort",
            "CompleteCommit",
            "CompleteAbort",
            "Dead",
            "PrepareEpochFence",
        )
    )
)


class InternalRecord(msgspec.Struct, frozen=True):
    """Fields have Kafka's names in snake case. A topic id is its usual text, and other bytes are base64."""

    type: str  # Such as "offset_commit", "group_metadata", "consumer_group_member_metadata" or "transaction_log".
    key: dict[str, Any]
    value: dict[str, Any] | None  # None deletes the key.
    key_version: int
    value_version: int | None


def decode_internal(topic: str, key: bytes | None, value: bytes | None) -> InternalRecord | None:
    """None for another topic, an unknown kind of record, or bytes that do not parse: show those as they are."""
    if key is None:
        return None
    try:
        decoded = _decode(topic, key, value)
    except READ_ERRORS:
        return None
    if decoded is None:
        return None
    decoded_key, decoded_value = decoded
    return InternalRecord(
        re.sub(r"\B([A-Z])", r"_\1", type(decoded_key).__name__.removesuffix("Key")).lower(),
        _fields(decoded_key),
        None if decoded_value is None else _value_fields(decoded_value),
        int.from_bytes(key[:2]),
        None if value is None else int.from_bytes(value[:2]),
    )


def _decode(topic: str, key: bytes, value: bytes | None) -> tuple[Message, Message | None] | None:
    if topic == OFFSETS_TOPIC:
        return offsets_topic.decode_record(key, value)
    if topic == TRANSACTIONS_TOPIC and (transactional_id := transactions_topic.decode_key(key)) is not None:
        state = None if value is None else transactions_topic.decode_value(value)
        return transactions_topic.TransactionLogKey(transactional_id), state
    return None


def _value_fields(value: Message) -> dict[str, Any]:
    fields = _fields(value)
    if isinstance(value, transactions_topic.TransactionLogValue):
        status = value.transaction_status
        fields["transaction_status"] = _TRANSACTION_STATUSES.get(status, str(status))
    elif isinstance(value, offsets_topic.GroupMetadataValue) and value.protocol_type == consumer_protocol.PROTOCOL_TYPE:
        for member, shown in zip(value.members, fields["members"], strict=True):
            # The broker stores whatever a member sent.
            with contextlib.suppress(*READ_ERRORS):
                shown["subscription"] = _fields(decode_embedded(ConsumerProtocolSubscription, member.subscription))
            with contextlib.suppress(*READ_ERRORS):
                shown["assignment"] = _fields(decode_embedded(ConsumerProtocolAssignment, member.assignment))
    return fields


def _fields(message: Message) -> dict[str, Any]:
    return {name: _plain(name, value) for name, value in msgspec.structs.asdict(message).items()}


def _plain(name: str, value: object) -> object:
    if isinstance(value, Message):
        return _fields(value)
    if isinstance(value, list):
        return [_plain(name, item) for item in value]
    if not isinstance(value, bytes | memoryview):
        return value
    if name == "topic_id":
        return None if value == NO_UUID else format_id(bytes(value))
    return base64.b64encode(value).decode()
