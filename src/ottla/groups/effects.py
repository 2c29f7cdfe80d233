"""What passes between the rules and their shell: the time going in, records and replies coming out."""

import math
from collections.abc import Generator
from typing import Any, Self, TypeAlias, TypeVar

import msgspec

from ottla.host.clock import Clock
from ottla.protocol.markers import NOBODY, Identity
from ottla.protocol.messages.join_group import JoinGroupResponse
from ottla.protocol.messages.sync_group import SyncGroupResponse
from ottla.protocol.offsets_topic import GroupRecord

T = TypeVar("T")

NEVER = math.inf

# Stands for a request that may be answered by a later event. The rules only keep it and hand it back.
Waiter: TypeAlias = Any
Reply: TypeAlias = tuple[Waiter, JoinGroupResponse | SyncGroupResponse]


class Moment(msgspec.Struct, frozen=True, gc=False):
    monotonic_ms: float  # For deadlines.
    timestamp_ms: int  # For dating records.

    @classmethod
    def of(cls, clock: Clock) -> Self:
        return cls(clock.monotonic_ms(), clock.now_ms())


class Effects(msgspec.Struct, gc=False):
    """The records are appended and then replayed. The replies are sent once the high watermark has passed them."""

    records: list[GroupRecord] = []
    replies: list[Reply] = []
    producer: Identity = NOBODY  # Whose transaction the records are part of.
    is_divisible: bool = False  # Every prefix of the records is valid, so they may take more than one batch.


# A rule in steps, each valid alone. It resumes once the effects that it yields are carried out, and so sees its own
# records replayed. If the log refuses them, it is dropped. It may yield None merely to offer a pause.
Steps: TypeAlias = Generator[Effects | None, None, T]
