"""The load of offset commits: each of several groups commits one partition's next offset, and waits for the reply."""

import struct
import time
from contextlib import ExitStack
from functools import partial

from bench.cluster import Cluster, Figures
from bench.link import CLIENT_ID, Link, check
from ottla.protocol.apis import OFFSET_COMMIT, OFFSET_FETCH
from ottla.protocol.messages.find_coordinator import GROUP_KEY
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, WantedOffsets

GROUPS = 16
_VERSION = 7  # The last that is not flexible.
_REQUEST_END = struct.Struct(">qih")  # Offset, leader epoch, length of the metadata.
_REPLY_END = struct.Struct(">h")  # Error.


def commit(cluster: Cluster, seconds: float) -> Figures:
    with cluster.topic() as topic, ExitStack() as links:
        groups = []
        for name in (f"bench-{number}" for number in range(GROUPS)):
            port = cluster.coordinator_port(name, GROUP_KEY)
            topics = [TopicCommit(topic.name, partitions=[PartitionCommit()])]
            request = OffsetCommitRequest(name, topics=topics)
            cluster.retry(port, partial(_commit_once, request))  # The coordinator may still be loading.
            frame = bytearray(OFFSET_COMMIT.frame_request(request, _VERSION, 0, CLIENT_ID))
            groups.append((name, links.enter_context(Link(port)), frame))

        offset = 0
        with cluster.timed() as timing:
            while not offset or time.perf_counter() < timing.started + seconds:
                offset += 1
                for _, link, frame in groups:
                    _REQUEST_END.pack_into(frame, -_REQUEST_END.size, offset, -1, 0)
                    link.send(frame)
                for _, link, _ in groups:
                    check(_REPLY_END.unpack_from(link.receive(), -_REPLY_END.size)[0])

        for name, link, _ in groups:
            stored = link.call(
                OFFSET_FETCH, 5, OffsetFetchRequest(name, [WantedOffsets(topic.name, partition_indexes=[0])])
            )
            assert stored.topics[0].partitions[0].committed_offset == offset, "the broker lost a commit"
    commits = offset * GROUPS
    return {"commits/s": commits / timing.elapsed_s, "CPU µs/commit": timing.cpu_s * 1e6 / commits}


def _commit_once(request: OffsetCommitRequest, link: Link) -> None:
    check(link.call(OFFSET_COMMIT, _VERSION, request).topics[0].partitions[0].error_code)
