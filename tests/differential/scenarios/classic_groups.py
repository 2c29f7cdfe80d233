"""Committed offsets, and groups of the classic protocol."""

from msgspec.structs import replace

from ottla.protocol import apis
from ottla.protocol.messages import offset_delete
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest
from ottla.protocol.messages.describe_groups import DescribeGroupsRequest
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, OfferedProtocol
from ottla.protocol.messages.leave_group import LeaveGroupRequest, LeavingMember
from ottla.protocol.messages.list_groups import ListGroupsRequest
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, WantedGroup, WantedOffsets
from ottla.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest
from tests.differential.pair import UNKNOWN_ID

LONG_METADATA = "x" * 4097
_MEMBER_ID_REQUIRED = 79


def new_group(pair):
    group_id = pair.name()
    pair.ask(apis.FIND_COORDINATOR, FindCoordinatorRequest(group_id, 0, [group_id]))
    return group_id


def commit(pair, group_id, topic, generation=-1, member_id="", case="", metadata=None):
    """Partition 0 is always among them and is never deleted, so a group is never left without offsets by chance."""
    metadata = metadata or pair.pick("", "note", None)
    offsets = [
        PartitionCommit(index, pair.pick(-1, 0, 7, 99), pair.pick(-1, 3), metadata) for index in (0, pair.pick(1, 9))
    ]
    request = OffsetCommitRequest(group_id, generation, member_id, topics=[TopicCommit(*topic, offsets)])
    pair.ask(apis.OFFSET_COMMIT, request, case, pair.version(apis.OFFSET_COMMIT, 9 if case else 0))


def fetch_offsets(pair, group_id, topic, require_stable=False):
    version = pair.version(apis.OFFSET_FETCH)
    topics = pair.pick([WantedOffsets(*topic, [0, 1, 9])], [], None if version > 1 else [])
    request = OffsetFetchRequest(group_id, topics, [WantedGroup(group_id, topics=topics)], require_stable)
    pair.ask(apis.OFFSET_FETCH, request, version=version)


def delete_offsets(pair, group_id, name, indexes=(1, 9)):
    topics = [offset_delete.TopicToDelete(name, list(map(offset_delete.PartitionToDelete, indexes)))]
    pair.ask(apis.OFFSET_DELETE, offset_delete.OffsetDeleteRequest(group_id, topics))


def inspect(pair, group_id):
    pair.ask(apis.DESCRIBE_GROUPS, DescribeGroupsRequest([group_id], pair.pick(True, False)))
    states, types = pair.pick([], ["stable"], ["Empty", "bogus"]), pair.pick([], ["classic"], ["Consumer"])
    pair.ask(apis.LIST_GROUPS, ListGroupsRequest(states, types), only_own=True)


def offsets(pair):
    group_id, known, unknown = new_group(pair), pair.create_topic(2), (pair.name(), UNKNOWN_ID)
    steps = [
        lambda topic: commit(pair, group_id, topic),
        lambda topic: commit(pair, group_id, topic, pair.pick(-1, 0, 3), pair.pick("", "stranger")),
        lambda topic: fetch_offsets(pair, group_id, topic),
        lambda topic: delete_offsets(pair, group_id, topic[0]),
        lambda topic: inspect(pair, group_id),
        lambda topic: pair.ask(apis.DELETE_GROUPS, DeleteGroupsRequest([group_id])),
    ]
    for step in pair.random.choices(steps, [6, 2, 5, 2, 1, 1], k=50):
        step(pair.pick(known, known, known, unknown))
    inspect(pair, "")
    delete_offsets(pair, "", known[0])
    pair.ask(apis.DELETE_GROUPS, DeleteGroupsRequest([group_id, group_id]), "twice")
    commit(pair, group_id, known, metadata=LONG_METADATA)
    pair.ask(apis.DELETE_GROUPS, DeleteGroupsRequest([group_id]), "after a refused commit")
    commit(pair, group_id, known)
    delete_offsets(pair, group_id, known[0], (0, 1))
    pair.ask(apis.DELETE_GROUPS, DeleteGroupsRequest([group_id]), "without offsets")


def _join_request(group_id, **fields):
    protocols = [OfferedProtocol("first", b"1"), OfferedProtocol("second", b"2")]
    return replace(JoinGroupRequest(group_id, 60_000, 60_000, "", None, "workers", protocols), **fields)


def _probe(pair, group_id, topic, generation, member_ids):
    """Requests that leave the membership as it is, right and wrong."""
    for _ in range(4):
        claim = pair.pick(generation, generation, generation + 1, -1), pair.pick(*member_ids, *member_ids, "x", "")
        pair.ask(apis.HEARTBEAT, HeartbeatRequest(group_id, *claim))
        commit(pair, group_id, topic, *claim)
    pair.ask(apis.SYNC_GROUP, SyncGroupRequest(group_id, *pair.pick((99, member_ids[0]), (generation, "x"))))
    pair.ask(apis.LEAVE_GROUP, LeaveGroupRequest(group_id, "x", [LeavingMember("x"), LeavingMember("", "nobody")]))
    delete_offsets(pair, group_id, topic[0])
    inspect(pair, group_id)


def rebalance(pair):
    group_id, topic = new_group(pair), pair.create_topic(2)
    first = pair.ask(apis.JOIN_GROUP, _join_request(group_id))
    if first.error_code == _MEMBER_ID_REQUIRED:
        first = pair.ask(apis.JOIN_GROUP, _join_request(group_id, member_id=first.member_id))
    members = [first.member_id]
    _probe(pair, group_id, topic, 1, members)
    pair.ask(apis.SYNC_GROUP, SyncGroupRequest(group_id, 1, members[0], None, "workers", "other"), version=5)
    pair.ask(apis.SYNC_GROUP, SyncGroupRequest(group_id, 1, members[0], None, "workers", "first"))
    _probe(pair, group_id, topic, 1, members)
    refused = {
        "no group": {"group_id": ""},
        "session": {"session_timeout_ms": pair.pick(-1, 1, 2**31 - 1)},
        "stranger": {"member_id": "x"},
        "other type": {"protocol_type": pair.pick("", "other")},
        "other protocols": {"protocols": pair.pick([], [OfferedProtocol("third")])},
    }
    for case, fields in pair.shuffled(refused):
        pair.ask(apis.JOIN_GROUP, replace(_join_request(group_id), **fields), case)
    pair.ask(apis.DELETE_GROUPS, DeleteGroupsRequest([group_id]))

    members.append(pair.ask(apis.JOIN_GROUP, _join_request(group_id), version=pair.pick(4, 7, 9)).member_id)
    newcomer = _join_request(group_id, member_id=members[1], protocols=[OfferedProtocol("second", b"3")])
    joined = pair.begin(apis.JOIN_GROUP, newcomer)
    pair.wait_until(apis.HEARTBEAT, HeartbeatRequest(group_id, 1, members[0]), lambda reply: reply.error_code)
    _probe(pair, group_id, topic, 1, members[:1])
    pair.ask(apis.JOIN_GROUP, _join_request(group_id, member_id=members[0]))
    joined()
    shares = [MemberAssignment(member_id, b"share") for member_id in members[: pair.pick(1, 2)]]
    synced = pair.begin(apis.SYNC_GROUP, SyncGroupRequest(group_id, 2, members[1], None, "workers", "second"))
    pair.ask(apis.SYNC_GROUP, SyncGroupRequest(group_id, 2, members[0], None, "workers", "second", shares))
    synced()
    _probe(pair, group_id, topic, 2, members)
    for member_id in pair.random.sample(members, 2):
        pair.ask(apis.LEAVE_GROUP, LeaveGroupRequest(group_id, member_id, [LeavingMember(member_id)]))
        _probe(pair, group_id, topic, 2, members)
    pair.ask(apis.DELETE_GROUPS, DeleteGroupsRequest([group_id]))
    _probe(pair, group_id, topic, 2, members)


def static_member(pair):
    group_id, member_ids = new_group(pair), []
    for _ in range(3):
        request = _join_request(group_id, group_instance_id="static")
        joined = pair.ask(apis.JOIN_GROUP, request, version=pair.version(apis.JOIN_GROUP, 5))
        member_ids.append(joined.member_id)
        claim = (group_id, joined.generation_id, joined.member_id, "static")
        shares = [MemberAssignment(joined.member_id, b"share")]
        pair.ask(apis.SYNC_GROUP, SyncGroupRequest(*claim, "workers", "first", shares))
        for member_id in member_ids:
            pair.ask(apis.HEARTBEAT, HeartbeatRequest(*claim[:2], member_id, pair.pick("static", "other", None)))
        inspect(pair, group_id)
    for member_id in (member_ids[0], pair.pick("", member_ids[-1])):
        request = LeaveGroupRequest(group_id, members=[LeavingMember(member_id, "static")])
        pair.ask(apis.LEAVE_GROUP, request, version=pair.version(apis.LEAVE_GROUP, 3))
    inspect(pair, group_id)


SCENARIOS = (offsets, rebalance, static_member)
