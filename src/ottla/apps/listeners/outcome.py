"""What has come of some records, and is to be stored before their offsets count."""

import asyncio
import dataclasses
from collections.abc import Callable, Mapping
from typing import Protocol

from ottla.apps.dead_letters import RawRecord
from ottla.apps.listeners.arguments import Message, Output
from ottla.client.errors import ClientError, InvalidUse, NotDelivered, has_code
from ottla.client.records import Position, TopicPartition
from ottla.errors import OttlaError
from ottla.protocol.errors import ErrorCode

# One record has its whole batch refused with these. A batch that is too large, the producer splits by itself.
_SHARED_FAULTS = frozenset({ErrorCode.CORRUPT_MESSAGE, ErrorCode.INVALID_RECORD, ErrorCode.INVALID_TIMESTAMP})
_FAULTS_OF_A_RECORD = _SHARED_FAULTS | {
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE,
    ErrorCode.INVALID_TOPIC_EXCEPTION,
}


class ListenerFailed(OttlaError):
    """A listener cannot go on. What it had not finished is not committed, and is read again at the next start."""


@dataclasses.dataclass(slots=True)
class Success:
    """A call of the handler that returned."""

    records: list[RawRecord]
    outputs: list[Output]
    size_bytes: int
    verdict: asyncio.Future[Exception | None] | None  # Of its Acknowledgement.
    notes: list[Message] = dataclasses.field(default_factory=list)  # Its business keys, for the next owner.
    is_withdrawn: bool = False  # Its records have become dead letters after all.


@dataclasses.dataclass(slots=True)
class Outcome:
    last: RawRecord
    successes: list[Success] = dataclasses.field(default_factory=list)
    letters: list[Message] = dataclasses.field(default_factory=list)  # For retry and dead-letter topics.


class Store(Protocol):
    """Where outcomes and offsets go."""

    async def open(self) -> None:
        """Before any offset is read."""

    async def run(self) -> None:
        """Until it is cancelled."""

    async def keep(self, outcome: Outcome, on_queued: Callable[[], None]) -> None:
        """Returns once it is safe to commit past the outcome. After `on_queued`, no later one can overtake it."""

    async def commit(self, positions: Mapping[TopicPartition, Position]) -> None: ...

    async def close(self, timeout_s: float) -> None: ...


def is_refusal(error: ClientError) -> bool:
    """Whether a record could not be sent because of what it is, so that sending it again is of no use."""
    if isinstance(error, InvalidUse) or (isinstance(error, NotDelivered) and error.__cause__ is None):
        return True
    return has_code(error, _FAULTS_OF_A_RECORD)


def may_be_for_another(refusal: ClientError) -> bool:
    """Whether the record may only have shared a batch with the one that is at fault."""
    return has_code(refusal, _SHARED_FAULTS)
