"""What passes between the rules and their shell: the time going in, records and replies coming out."""

from typing import Any, TypeAlias

import msgspec

from ottla.protocol.markers import NOBODY, Identity
from ottla.protocol.messages.join_group import JoinGroupResponse
from ottla.protocol.messages.sync_group import SyncGroupResponse
from ottla.protocol.offsets_topic import GroupRecord

# Stands for a request that may be answered by a later event. The rules only keep it and hand it back.
Waiter: TypeAlias = Any
Reply: TypeAlias = tuple[Waiter, JoinGroupResponse | SyncGroupResponse]


class Moment(msgspec.Struct, frozen=True, gc=False):
    monotonic_ms: float  # For deadlines.
    timestamp_ms: int  # For dating records.


class Effects(msgspec.Struct, gc=False):
    """The records are appended and then replayed. The replies are sent once the high watermark has passed them."""

    records: list[GroupRecord] = []
    replies: list[Reply] = []
    producer: Identity = NOBODY  # Whose transaction the records are part of.
