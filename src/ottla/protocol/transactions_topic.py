"""The records of __transaction_state, in Kafka's formats. Its partitions are chosen as those of groups are."""

from __future__ import annotations

import functools
import struct
from typing import Annotated

from ottla.protocol import codec
from ottla.protocol.primitives import MalformedMessage
from ottla.protocol.schema import Int8, Int16, Int32, Int64, Message, since, tag


class TransactionLogKey(Message):
    transactional_id: str = ""


class PartitionsSchema(Message):
    topic: str = ""
    partition_ids: list[Int32] = []


class TransactionLogValue(Message):
    producer_id: Int64 = 0
    previous_producer_id: Annotated[Int64, since(1), tag(0)] = -1
    next_producer_id: Annotated[Int64, since(1), tag(1)] = -1
    producer_epoch: Int16 = 0
    transaction_timeout_ms: Int32 = 0
    transaction_status: Int8 = 0
    transaction_partitions: list[PartitionsSchema] | None = []
    transaction_last_update_timestamp_ms: Int64 = 0
    transaction_start_timestamp_ms: Int64 = 0
    client_transaction_version: Annotated[Int16, since(1), tag(2)] = 0
    # Ottla's own, which Kafka's readers skip. Kafka keeps this in memory, and so fences a retry after a failover.
    previous_producer_epoch: Annotated[Int16, since(1), tag(100)] = -1


_INT16 = struct.Struct(">h")
_KEY_PREFIX = _INT16.pack(0)
_VALUE_VERSION = 1  # Later versions only add tagged fields, so they read as this one does (KIP-915).
_VALUE_PREFIX = _INT16.pack(_VALUE_VERSION)
_KEY_LAYOUT = codec.layout_of(TransactionLogKey, 0, False)
_VALUE_LAYOUT = codec.layout_of(TransactionLogValue, _VALUE_VERSION, True)


@functools.lru_cache(1024)
def encode_key(transactional_id: str) -> bytes:
    return _KEY_PREFIX + _KEY_LAYOUT.write(TransactionLogKey(transactional_id))


def encode_value(value: TransactionLogValue) -> bytes:
    return _VALUE_PREFIX + _VALUE_LAYOUT.write(value)


def decode_key(key: bytes) -> str | None:
    """None for a kind of record that is not declared here."""
    if not key.startswith(_KEY_PREFIX):
        return None
    return codec.decode(TransactionLogKey, 0, False, key, _INT16.size).transactional_id


def decode_value(value: bytes) -> TransactionLogValue:
    if len(value) < _INT16.size or value[0] & 0x80:
        raise MalformedMessage("a value of __transaction_state does not start with a version")
    version = min(_INT16.unpack_from(value)[0], _VALUE_VERSION)
    return codec.decode(TransactionLogValue, version, version == _VALUE_VERSION, value, _INT16.size)
