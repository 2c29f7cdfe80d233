"""The consumer's options."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple, TypedDict

from msgspec import Meta

from ottla.client.config import ClientConfig, ClientOptions, Count, Positive
from ottla.client.consumer.assignors import Assignor, find_assignors
from ottla.client.errors import InvalidUse
from ottla.client.records import TopicPartition

OffsetReset = Literal["earliest", "latest", "none"]
IsolationLevel = Literal["read_uncommitted", "read_committed"]
GroupProtocol = Literal["classic", "consumer"]
RebalanceCallback = Callable[[list[TopicPartition]], object]

_Name = Annotated[str, Meta(min_length=1, max_length=8000)]  # Its UTF-8 fits the protocol's 32,767 bytes.


class ConsumerConfig(ClientConfig, frozen=True, kw_only=True):
    key_deserializer: Annotated[
        str, Meta(description="`bytes`, `str` or `json`. As a keyword, also a type or a function.")
    ] = "bytes"
    value_deserializer: Annotated[str, Meta(description="The same for values.")] = "bytes"
    group_id: Annotated[
        _Name | None, Meta(description="The group that shares the partitions and keeps the offsets.")
    ] = None
    group_instance_id: Annotated[
        _Name | None, Meta(description="Makes a static member, which keeps its partitions through a quick restart.")
    ] = None
    group_protocol: Annotated[
        GroupProtocol, Meta(description="Under `consumer` (Kafka 4.0 and later), the broker assigns the partitions.")
    ] = "classic"
    group_remote_assignor: Annotated[
        _Name | None, Meta(description="The broker's assignor under the consumer protocol: `uniform` or `range`.")
    ] = None
    partition_assignment_strategy: Annotated[
        str | tuple[str, ...],
        Meta(
            description="The classic protocol's assignors, best first, of `range`, `roundrobin`, `sticky` and "
            "`cooperative-sticky`. Rebalances are cooperative if the last stands alone."
        ),
    ] = "range,cooperative-sticky"
    session_timeout_ms: Annotated[
        Positive,
        Meta(description="How long a member keeps its partitions without reaching its coordinator."),
    ] = 45_000
    heartbeat_interval_ms: Annotated[
        Positive, Meta(description="The time between heartbeats. Under the consumer protocol the broker sets it.")
    ] = 3000
    max_poll_interval_ms: Annotated[
        Positive, Meta(description="A member leaves its group if it is not asked for records for this long.")
    ] = 300_000
    max_poll_records: Annotated[Positive, Meta(description="The most records that one poll returns.")] = 500
    enable_auto_commit: Annotated[
        bool, Meta(description="With a `group_id`, commit at intervals, before a rebalance and on closing.")
    ] = True
    auto_commit_interval_ms: Annotated[Positive, Meta(description="The time between automatic commits.")] = 5000
    auto_offset_reset: Annotated[
        OffsetReset, Meta(description="Where to start without a committed offset that exists. `none` raises.")
    ] = "latest"
    isolation_level: Annotated[
        IsolationLevel, Meta(description="`read_committed` skips aborted transactions, and waits for open ones.")
    ] = "read_uncommitted"
    exclude_internal_topics: Annotated[
        bool, Meta(description="Whether a pattern passes over topics such as `__consumer_offsets`.")
    ] = True
    allow_auto_create_topics: Annotated[
        bool, Meta(description="Whether reading a missing topic creates it, on a broker that allows that.")
    ] = False
    client_rack: Annotated[
        str, Meta(max_length=8000, description="The consumer's rack. A broker may then name a nearer replica to read.")
    ] = ""
    fetch_min_bytes: Annotated[Count, Meta(description="How much a broker gathers before it answers.")] = 1
    fetch_max_wait_ms: Annotated[Count, Meta(description="How long it waits for that much.")] = 500
    fetch_max_bytes: Annotated[
        Count, Meta(description="The most in one answer. Fetching also stops while this much waits for the caller.")
    ] = 50 << 20
    max_partition_fetch_bytes: Annotated[Count, Meta(description="The same for one partition.")] = 1 << 20

    def __post_init__(self) -> None:
        find_assignors(self.partition_assignment_strategy)
        if self.group_instance_id is not None and self.group_id is None:
            raise InvalidUse("group_instance_id names a member of a group. Set group_id too.")
        if self.group_protocol == "consumer":
            return
        if self.group_remote_assignor is not None:
            raise InvalidUse('group_remote_assignor needs group_protocol="consumer". Set that, or leave it out.')
        if self.heartbeat_interval_ms >= self.session_timeout_ms:
            raise InvalidUse(
                f"a session of {self.session_timeout_ms} ms would end between heartbeats that are "
                f"{self.heartbeat_interval_ms} ms apart. Set heartbeat_interval_ms to a third of session_timeout_ms."
            )

    @property
    def assignors(self) -> list[Assignor]:
        return find_assignors(self.partition_assignment_strategy)

    @property
    def isolation_code(self) -> int:
        return int(self.isolation_level == "read_committed")


class ConsumerOptions(ClientOptions, total=False):
    group_id: str | None
    group_instance_id: str | None
    group_protocol: GroupProtocol
    group_remote_assignor: str | None
    partition_assignment_strategy: str | Sequence[str]
    session_timeout_ms: int
    heartbeat_interval_ms: int
    max_poll_interval_ms: int
    max_poll_records: int
    enable_auto_commit: bool
    auto_commit_interval_ms: int
    auto_offset_reset: OffsetReset
    isolation_level: IsolationLevel
    exclude_internal_topics: bool
    allow_auto_create_topics: bool
    client_rack: str
    fetch_min_bytes: int
    fetch_max_wait_ms: int
    fetch_max_bytes: int
    max_partition_fetch_bytes: int


class Callbacks(NamedTuple):
    on_assigned: RebalanceCallback | None = None
    on_revoked: RebalanceCallback | None = None
    on_lost: RebalanceCallback | None = None


class SubscribeKeywords(TypedDict, total=False):
    pattern: str | re.Pattern[str] | None
    on_assigned: RebalanceCallback | None
    on_revoked: RebalanceCallback | None
    on_lost: RebalanceCallback | None


class ConsumerKeywords(ConsumerOptions, SubscribeKeywords, total=False):
    """All that a consumer is made with, but for its deserializers."""
