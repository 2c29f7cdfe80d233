"""ElectLeaders: a partition goes back to its preferred leader, or takes any leader at the risk of its records."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import Int8, Int16, Int32, Message, since

# Values of `election_type`.
PREFERRED = 0
UNCLEAN = 1


class ElectionTopic(Message):
    topic: str = ""
    partitions: list[Int32] = []


class ElectLeadersRequest(Message):
    election_type: Annotated[Int8, since(1)] = PREFERRED
    topic_partitions: list[ElectionTopic] | None = []  # None stands for every partition.
    timeout_ms: Int32 = 60_000


class PartitionElection(Message):
    partition_id: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None


class TopicElections(Message):
    topic: str = ""
    partition_result: list[PartitionElection] = []


class ElectLeadersResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Annotated[Int16, since(1)] = 0
    replica_election_results: list[TopicElections] = []
