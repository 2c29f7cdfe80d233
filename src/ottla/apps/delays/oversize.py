"""Dead-letters the records that came compressed and unpack to more than the state can hold, compressed again.

They cannot share the journal's transaction, whose producer does not compress. So a crash can repeat such a letter.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from ottla.apps.dead_letters import HEADER_ROOM_BYTES, RawRecord, send_dead_letter
from ottla.apps.delays import rules
from ottla.apps.delays.journal import Writer
from ottla.apps.delays.rules import Source, Undeliverable
from ottla.apps.delays.topics import create_dead_letter_topic
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import BrokerError, NotDelivered
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.host import Host

logger = logging.getLogger("ottla.apps")

_PATIENCE_MS = 10_000


async def bury_oversize(
    options: Mapping[str, Any], host: Host, admin: AsyncAdmin, source: Source, records: Sequence[RawRecord]
) -> set[int]:
    """Returns the offsets of those that it has stored. A failure that may pass is raised, and one that lasts is not."""
    buried = set()
    for record in records:
        if (size_bytes := rules.max_entry_size(record)) <= source.max_entry_bytes:
            continue
        where = f"offset {record.offset} of {record.topic_partition}"
        problem = f"it unpacks to about {size_bytes} bytes. Raise max.message.bytes of {source.name} above that."
        try:
            await create_dead_letter_topic(admin, source)
            async with _open_writer(options, host, size_bytes + 2 * HEADER_ROOM_BYTES) as writer:
                await (await send_dead_letter(writer, record, Undeliverable(problem)))
        except (BrokerError, NotDelivered) as error:
            if not isinstance(cause := error.__cause__ or error, BrokerError) or cause.is_retriable:
                raise
            logger.error("cannot dead-letter %s with its content: %s", where, error)
        else:
            logger.warning("dead-lettered the delayed record at %s: %s", where, problem)
            buried.add(record.offset)
    return buried


def _open_writer(options: Mapping[str, Any], host: Host, max_bytes: int) -> Writer:
    fixed: dict[str, Any] = {
        "transactional_id": None,
        "compression_type": "zstd",
        "delivery_timeout_ms": _PATIENCE_MS,
        "max_block_ms": _PATIENCE_MS,
        "acks": "all",
        "key_serializer": "bytes",
        "value_serializer": "bytes",
        "max_request_size": min(max_bytes, 2**31 - 1),
        "buffer_memory": min(2 * max_bytes, 2**31 - 1),
    }
    return AsyncProducer(_host=host, **{**options, **fixed})
