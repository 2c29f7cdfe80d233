"""Kafka's formatters for its own topics. Each class name has the format that went with it."""

import base64
import re
from collections.abc import Callable
from typing import Any

import msgspec

from ottla.cli.records.layouts import Layout
from ottla.cli.records.outlet import Outlet
from ottla.operations.internal_records import OFFSETS_TOPIC, TRANSACTIONS_TOPIC, InternalRecord, decode_internal
from ottla.operations.reading import Record
from ottla.protocol import offsets_topic

_Fields = dict[str, Any]


def _offset_of_0_8(value: _Fields) -> str:
    return f"OffsetAndMetadata[{value['offset']},{value['metadata'] or 'NO_METADATA'},{value['commit_timestamp']}]"


def _offset_of_0_9(value: _Fields) -> str:
    times = f"CommitTime {value['commit_timestamp']},ExpirationTime {value['expire_timestamp']}"
    return f"[OffsetMetadata[{value['offset']},{value['metadata'] or 'NO_METADATA'}],{times}]"


def _offset_of_2_1(value: _Fields) -> str:
    epoch = "Optional.empty" if value["leader_epoch"] < 0 else f"Optional[{value['leader_epoch']}]"
    expiry = "None" if value["expire_timestamp"] < 0 else f"Some({value['expire_timestamp']})"
    return (
        f"OffsetAndMetadata(offset={value['offset']}, leaderEpoch={epoch}, metadata={value['metadata']}, "
        f"commitTimestamp={value['commit_timestamp']}, expireTimestamp={expiry})"
    )


_AS_TEXT = {
    "kafka.server.OffsetManager$OffsetsMessageFormatter": _offset_of_0_8,
    "kafka.coordinator.GroupMetadataManager$OffsetsMessageFormatter": _offset_of_0_9,
    "kafka.coordinator.group.GroupMetadataManager$OffsetsMessageFormatter": _offset_of_2_1,
}
_AS_JSON = {
    "org.apache.kafka.tools.consumer.OffsetsMessageFormatter": (OFFSETS_TOPIC, "offset_commit"),
    "org.apache.kafka.tools.consumer.GroupMetadataMessageFormatter": (OFFSETS_TOPIC, "group_metadata"),
    "org.apache.kafka.tools.consumer.TransactionLogMessageFormatter": (TRANSACTIONS_TOPIC, "transaction_log"),
}
CLASS_NAMES = (*_AS_JSON, *_AS_TEXT)

# The JSON has only the fields of the record's version, and a tagged field only if it is set.
_SINCE_VERSION = {"rebalance_timeout": 1, "current_state_timestamp": 2, "leader_epoch": 3, "group_instance_id": 3}
_UNSET = {
    "expire_timestamp": -1,
    "topic_id": None,
    "previous_producer_id": -1,
    "next_producer_id": -1,
    "client_transaction_version": 0,
}
_NOT_KAFKAS = "previous_producer_epoch"


def internal_formatter(class_name: str, outlet: Outlet) -> Layout:
    """It prints nothing for the records of other kinds."""
    if describe := _AS_TEXT.get(class_name):
        return _only(OFFSETS_TOPIC, "offset_commit", lambda _, found: outlet.text(_as_text(found, describe)))
    return _only(*_AS_JSON[class_name], lambda record, found: outlet.json(_as_json(record, found)))


def _only(topic: str, kind: str, show: Callable[[Record, InternalRecord], bytes]) -> Layout:
    def layout(record: Record) -> bytes:
        found = decode_internal(topic, record.key, record.value)
        return show(record, found) + b"\n" if found and found.type == kind else b""

    return layout


def _as_text(found: InternalRecord, describe: Callable[[_Fields], str]) -> bytes:
    value = "NULL" if found.value is None else describe(found.value)
    return f"[{found.key['group']},{found.key['topic']},{found.key['partition']}]::{value}".encode()


def _as_json(record: Record, found: InternalRecord) -> bytes:
    key, value = {"type": found.key_version, "data": _in_camel_case(found.key, 0)}, None
    if found.value is not None and found.value_version is not None:
        _restore_members(record, found.value)
        value = {"version": found.value_version, "data": _in_camel_case(found.value, found.value_version)}
    return msgspec.json.encode({"key": key, "value": value})


def _restore_members(record: Record, value: _Fields) -> None:
    """Kafka leaves what the members sent undecoded."""
    if "members" in value and (stored := offsets_topic.decode_record(record.key or b"", record.value)):
        assert isinstance(stored[1], offsets_topic.GroupMetadataValue)
        for member, shown in zip(stored[1].members, value["members"], strict=True):
            shown["subscription"] = base64.b64encode(member.subscription).decode()
            shown["assignment"] = base64.b64encode(member.assignment).decode()


def _in_camel_case(value: object, version: int) -> object:
    if isinstance(value, list):
        return [_in_camel_case(item, version) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        re.sub(r"_(.)", lambda found: found[1].upper(), name): _in_camel_case(field, version)
        for name, field in value.items()
        if version >= _SINCE_VERSION.get(name, 0) and field != _UNSET.get(name, ...) and name != _NOT_KAFKAS
    }
