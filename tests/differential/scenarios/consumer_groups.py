"""Groups of the consumer protocol (KIP-848). They use the range assignor, which leaves a broker no choice."""

from msgspec.structs import replace

from ottla.protocol import apis
from ottla.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from ottla.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest
from tests.differential.scenarios.classic_groups import (
    LONG_METADATA,
    commit,
    delete_offsets,
    fetch_offsets,
    inspect,
    new_group,
)


def _prompt_group(pair):
    """Left alone, Kafka assigns at most once a second, which would make its replies depend on timing."""
    group_id = new_group(pair)
    pair.set_on_kafka(group_id, "consumer.assignment.interval.ms", "0")
    return group_id


def _join_request(group_id, member_id, name, **fields):
    return replace(
        ConsumerGroupHeartbeatRequest(group_id, member_id, 0, None, None, 60_000, [name], None, "range", []), **fields
    )


def _describe(pair, group_id, case=""):
    pair.ask(apis.CONSUMER_GROUP_DESCRIBE, ConsumerGroupDescribeRequest([group_id], pair.pick(True, False)), case)


def reconciliation(pair):
    group_id, topic = _prompt_group(pair), pair.create_topic(3)
    epochs, owned = {}, {}

    def beat(request):
        reply, member_id = pair.ask(apis.CONSUMER_GROUP_HEARTBEAT, request), request.member_id
        if reply.error_code or reply.member_epoch < 0:
            return
        epochs[member_id] = reply.member_epoch
        if reply.assignment is not None:
            owned[member_id] = reply.assignment.topic_partitions

    def report(member_id):
        partitions = pair.pick(owned[member_id], owned[member_id], None)
        beat(ConsumerGroupHeartbeatRequest(group_id, member_id, epochs[member_id], topic_partitions=partitions))

    def leave(member_id):
        beat(ConsumerGroupHeartbeatRequest(group_id, member_id, -1))
        del epochs[member_id]
        _describe(pair, group_id, "after a member left")
        if epochs:
            report(min(epochs))

    steps = [
        report,
        leave,
        lambda member_id: beat(ConsumerGroupHeartbeatRequest(group_id, pair.pick(member_id, "x"), 999)),
        lambda member_id: commit(pair, group_id, topic, pair.pick(epochs[member_id], 999, -1), member_id),
        lambda member_id: fetch_offsets(pair, group_id, topic),
        lambda member_id: delete_offsets(pair, group_id, topic[0]),
        lambda member_id: _describe(pair, group_id),
        lambda member_id: inspect(pair, group_id),
    ]
    for step in pair.random.choices(steps, [10, 1, 1, 3, 1, 1, 3, 1], k=50):
        member_id = pair.pick("a", "b", "c")
        step(member_id) if member_id in epochs else beat(_join_request(group_id, member_id, topic[0]))
    for member_id in list(epochs):
        commit(pair, group_id, topic, -1, member_id, "stale and too long", LONG_METADATA)
        pair.ask(apis.DELETE_GROUPS, DeleteGroupsRequest([group_id]))
        leave(member_id)
    _describe(pair, group_id)
    pair.ask(apis.DELETE_GROUPS, DeleteGroupsRequest([group_id]))
    _describe(pair, group_id)


def bad_heartbeats(pair):
    group_id, (name, _) = _prompt_group(pair), pair.create_topic()
    cases = {
        "no group": {"group_id": ""},
        "no member": {"member_id": ""},
        "blank instance": {"instance_id": ""},
        "blank rack": {"rack_id": ""},
        "no timeout": {"rebalance_timeout_ms": -1},
        "no subscription": {"subscribed_topic_names": None},
        "null partitions": {"topic_partitions": None},
        "assignor": {"server_assignor": "other"},
        "pattern": {"subscribed_topic_regex": "("},
        "epoch": {"member_epoch": pair.pick(-3, -2)},
        "unknown group": {"member_epoch": pair.pick(-1, 5)},
    }
    for case, fields in pair.shuffled(cases):
        pair.ask(apis.CONSUMER_GROUP_HEARTBEAT, replace(_join_request(group_id, "a", name), **fields), case, 1)
    _describe(pair, "")
    for member_id, epoch in (("a", 0), ("b", 0), ("b", 2), ("a", -2), ("b", 0), ("a", 2), ("b", -1)):
        request = _join_request(group_id, member_id, name, instance_id="static", member_epoch=epoch)
        pair.ask(apis.CONSUMER_GROUP_HEARTBEAT, request, "static")
        _describe(pair, group_id)


SCENARIOS = (reconciliation, bad_heartbeats)
