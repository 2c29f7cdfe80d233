"""The internal topics' records as plain data."""

import json

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from ottla.operations.internal_records import OFFSETS_TOPIC, TRANSACTIONS_TOPIC, decode_internal
from ottla.protocol import consumer_group_records as consumer
from ottla.protocol import offsets_topic as offsets
from ottla.protocol import transactions_topic as transactions
from ottla.protocol.consumer_protocol import ConsumerProtocolSubscription, encode_embedded
from ottla.transactions.state import Status

COMMIT = offsets.encode_record(
    (offsets.OffsetCommitKey("g", "t", 2), offsets.OffsetCommitValue(7, 1, "note", 99, topic_id=b"\xff" * 16))
)


def decoded(key, value):
    return decode_internal(OFFSETS_TOPIC, *offsets.encode_record((key, value)))


def test_a_commit_and_its_tombstone():
    record = decode_internal(OFFSETS_TOPIC, *COMMIT)
    assert (record.type, record.key_version, record.value_version) == ("offset_commit", 1, 4)
    assert record.key == {"group": "g", "topic": "t", "partition": 2}
    assert record.value == {
        "offset": 7,
        "leader_epoch": 1,
        "metadata": "note",
        "commit_timestamp": 99,
        "expire_timestamp": -1,
        "topic_id": "_____________________w",
    }
    tombstone = decode_internal(OFFSETS_TOPIC, COMMIT[0], None)
    assert (tombstone.key, tombstone.value, tombstone.value_version) == (record.key, None, None)


def test_a_consumers_subscription_is_opened_and_other_bytes_are_base64():
    subscription = encode_embedded(ConsumerProtocolSubscription(["t"]))
    member = offsets.MemberMetadata("m", subscription=subscription, assignment=b"\xff")
    record = decoded(offsets.GroupMetadataKey("g"), offsets.GroupMetadataValue("consumer", 3, members=[member]))
    (shown,) = record.value["members"]
    assert (record.type, shown["subscription"]["topics"], shown["assignment"]) == ("group_metadata", ["t"], "/w==")


def test_a_record_of_the_consumer_protocol():
    held = consumer.ConsumerGroupCurrentMemberAssignmentValue(5, assigned_partitions=[consumer.HeldPartitions()])
    record = decoded(consumer.ConsumerGroupCurrentMemberAssignmentKey("g", "m"), held)
    assert record.type == "consumer_group_current_member_assignment"
    assert record.value["assigned_partitions"] == [{"topic_id": None, "partitions": [], "assignment_epochs": []}]


def test_a_transactions_status_has_its_name():
    for status in Status:
        value = transactions.encode_value(transactions.TransactionLogValue(4, transaction_status=status))
        record = decode_internal(TRANSACTIONS_TOPIC, transactions.encode_key("pay"), value)
        assert (record.type, record.key) == ("transaction_log", {"transactional_id": "pay"})
        assert (record.value["producer_id"], record.value["transaction_status"]) == (4, status.title)


def test_what_is_not_understood_is_left_to_the_caller():
    assert decode_internal("orders", *COMMIT) is None
    assert decode_internal(OFFSETS_TOPIC, None, COMMIT[1]) is None
    assert decode_internal(OFFSETS_TOPIC, b"\0\x63", b"") is None
    assert decode_internal(OFFSETS_TOPIC, COMMIT[0], COMMIT[1][:5]) is None


@given(st.sampled_from([OFFSETS_TOPIC, TRANSACTIONS_TOPIC]), st.integers(0, 17), st.binary(), st.none() | st.binary())
def test_any_bytes_give_plain_data_or_nothing(topic, number, key, value):
    if record := decode_internal(topic, number.to_bytes(2) + b"\0\1g" + key, value):
        plain = msgspec.structs.asdict(record)
        assert json.loads(json.dumps(plain)) == plain
