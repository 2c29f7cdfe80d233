"""Short ways to send the requests of classic groups over a Wire."""

import pytest

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_groups import DescribeGroupsRequest
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, OfferedProtocol
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest
from ottla.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest
from tests.support.waiting import wait_until

SESSION_MS = 60_000


def every_version(api):
    return pytest.mark.parametrize("version", api.versions)


def join_request(group_id, member_id="", instance_id=None):
    protocols = [OfferedProtocol("range", b"\xffsubscription")]
    return JoinGroupRequest(group_id, SESSION_MS, 2 * SESSION_MS, member_id, instance_id, "consumer", protocols)


def sync_request(group_id, joined, assignments=()):
    given = [MemberAssignment(*assignment) for assignment in assignments]
    return SyncGroupRequest(group_id, joined.generation_id, joined.member_id, None, "consumer", "range", given)


class Group:
    """Finds the group's coordinator and waits until it has loaded, as a client does."""

    def __init__(self, wire, group_id="g"):
        self.wire, self.id = wire, group_id
        assert wire.call(apis.FIND_COORDINATOR, FindCoordinatorRequest(group_id), 3).error_code == 0
        wait_until(lambda: self.describe().error_code != ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, "the load")

    def join(self, member_id="", instance_id=None, version=None):
        """By default, in a version that needs no second request."""
        version = (9 if instance_id else 3) if version is None else version
        return self.wire.call(apis.JOIN_GROUP, join_request(self.id, member_id, instance_id), version)

    def join_alone(self, instance_id=None):
        """Leaves the group stable, with b"work" assigned to its one member."""
        joined = self.join(instance_id=instance_id)
        synced = self.wire.call(apis.SYNC_GROUP, sync_request(self.id, joined, [(joined.member_id, b"work")]))
        assert (synced.error_code, synced.assignment) == (0, b"work")
        return joined

    def heartbeat(self, joined, instance_id=None, version=None):
        request = HeartbeatRequest(self.id, joined.generation_id, joined.member_id, instance_id)
        return self.wire.call(apis.HEARTBEAT, request, version).error_code

    def describe(self, version=None):
        return self.wire.call(apis.DESCRIBE_GROUPS, DescribeGroupsRequest([self.id]), version).groups[0]

    def commit(self, topic, offset, partition=0, metadata="", generation=-1, member_id="", version=9):
        topics = [TopicCommit(topic, partitions=[PartitionCommit(partition, offset, -1, metadata)])]
        request = OffsetCommitRequest(self.id, generation, member_id, topics=topics)
        return self.wire.call(apis.OFFSET_COMMIT, request, version).topics[0].partitions[0].error_code

    def offsets(self):
        """The offset and metadata of every partition that has them."""
        response = self.wire.call(apis.OFFSET_FETCH, OffsetFetchRequest(self.id, None), 7)
        assert response.error_code == 0
        return {
            (topic.name, partition.partition_index): (partition.committed_offset, partition.metadata)
            for topic in response.topics
            for partition in topic.partitions
        }
