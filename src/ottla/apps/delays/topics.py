"""Makes the topics behind a delayed topic, and keeps them and it from losing records."""

import contextlib
import logging
from collections.abc import Iterator, Mapping

from ottla.apps.dead_letters import HEADER_ROOM_BYTES, create_companion, dead_letter_topic
from ottla.apps.delays.rules import Source
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import TopicDescription
from ottla.client.errors import BrokerError
from ottla.protocol import delayed
from ottla.protocol.errors import ErrorCode

logger = logging.getLogger("ottla.apps")

# A replay that takes longer than this may miss a tombstone, and would deliver its record again.
TOMBSTONE_MS = 30 * 60_000

_MAX_BYTES = "max.message.bytes"
_MIN_ISR = "min.insync.replicas"
_MIN_STATE_RECORD_BYTES = 8 << 20  # Room for a record that came compressed.
_SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": str(10 * 60_000)}  # Only a closed one is cleaned or deleted.
_STATE_CONFIGS = {"cleanup.policy": "compact", "delete.retention.ms": str(TOMBSTONE_MS)}


async def set_up(admin: AsyncAdmin, name: str) -> tuple[Source, str]:
    """Returns the delayed topic, and the id of its state topic."""
    source = Source(name, "", 0, 0)
    found = await admin.describe_topics([name, source.state_topic], partial=True)
    if name not in found:
        raise found.errors[name]
    settings = await _settings(admin, name)
    await _keep_records(admin, name, settings)
    state_bytes = max(int(settings[_MAX_BYTES] or 0) + 3 * HEADER_ROOM_BYTES, _MIN_STATE_RECORD_BYTES)
    state_bytes = min(state_bytes, 2**31 - 1)
    count = len(found[name].partitions)
    if source.state_topic not in found:
        await _create_state_topic(admin, source, found[name], settings, state_bytes)
    state = (await admin.describe_topics([source.state_topic]))[source.state_topic]
    if len(state.partitions) < count:
        with _forgiving(ErrorCode.INVALID_PARTITIONS):  # Another partition's worker was quicker.
            await admin.create_partitions(state.name, count)
    state_settings = await _settings(admin, state.name)
    wanted = _STATE_CONFIGS | {_MAX_BYTES: str(max(state_bytes, int(state_settings[_MAX_BYTES] or 0)))}
    if changes := _differences(wanted, state_settings):
        await admin.alter_configs(state.name, changes)
    return Source(name, found[name].topic_id, count, state_bytes - 2 * HEADER_ROOM_BYTES), state.topic_id


async def create_dead_letter_topic(admin: AsyncAdmin, source: Source) -> None:
    configs = {_MAX_BYTES: str(source.max_entry_bytes + 2 * HEADER_ROOM_BYTES)}
    await create_companion(admin, source.name, dead_letter_topic(source.name), configs)


async def _settings(admin: AsyncAdmin, topic: str) -> dict[str, str | None]:
    return {key: one.value for key, one in (await admin.describe_configs([topic]))[topic].items()}


def _differences(wanted: Mapping[str, str], settings: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in wanted.items() if settings.get(key) != value}


async def _keep_records(admin: AsyncAdmin, name: str, settings: Mapping[str, str | None]) -> None:
    """A client that knows nothing of Ottla has made the topic with the broker's defaults."""
    changes = _differences(delayed.KEEPING_CONFIGS, settings)
    if int(settings.get("segment.bytes") or 0) > int(_SEGMENTS["segment.bytes"]):
        changes["segment.bytes"] = _SEGMENTS["segment.bytes"]
    try:
        if changes:
            await admin.alter_configs(name, changes)
    except BrokerError as error:
        if error.is_retriable:
            raise
        logger.warning("retention may delete from %s while no scheduler runs, unless you turn it off: %s", name, error)


async def _create_state_topic(
    admin: AsyncAdmin, source: Source, shape: TopicDescription, settings: Mapping[str, str | None], max_bytes: int
) -> None:
    """With the replicas of the delayed topic or of its target, whichever has more, as far as brokers are running."""
    replicas, min_isr = shape.replication_factor, settings.get(_MIN_ISR) or "1"
    if not delayed.target_problem(source.target):
        target = (await admin.describe_topics([source.target], partial=True)).get(source.target)
        if target and target.replication_factor > replicas:
            replicas = target.replication_factor
    if replicas > (running := len((await admin.describe_cluster()).brokers)):
        logger.warning("%s gets %d replicas and not %d, since brokers are down", source.state_topic, running, replicas)
        replicas = running
    configs = _STATE_CONFIGS | _SEGMENTS | {_MAX_BYTES: str(max_bytes), _MIN_ISR: str(min(int(min_isr), replicas))}
    configs["segment.bytes"] = str(max(max_bytes, int(configs["segment.bytes"])))
    with _forgiving(ErrorCode.TOPIC_ALREADY_EXISTS):
        await admin.create_topic(source.state_topic, len(shape.partitions), replicas, configs)


@contextlib.contextmanager
def _forgiving(code: int) -> Iterator[None]:
    try:
        yield
    except BrokerError as error:
        if error.code != code:
            raise
