"""Turns a send with a delay, or its cancellation, into records of the delayed topic."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

from ottla.client.cluster import Cluster
from ottla.client.errors import BrokerError, ClientError, InvalidUse, NotDelivered, OutcomeUnknown
from ottla.client.producer import partitioners
from ottla.client.producer.accumulator import Accumulator, Callback, Waiting
from ottla.client.producer.admission import Admission, check_topic_name
from ottla.client.producer.config import Partitioner, ProducerConfig
from ottla.client.producer.delivery import Delivery
from ottla.client.producer.draft import Headers, encode_headers
from ottla.client.producer.later import Later, Pairs, check_cancellation, check_delay, check_target
from ottla.client.producer.stages import Stages
from ottla.protocol import delayed
from ottla.protocol.errors import ErrorCode

# Each partition costs the scheduler a producer, and each cancellation a record.
MAX_NEW_PARTITIONS = 4

_HEADER_ROOM_BYTES = 2048
_OWN_NAMES = frozenset({*delayed.HEADERS, *(name.decode() for name in delayed.HEADERS)})


class Delayed(NamedTuple):
    """A record that is ready but for what depends on its topic's partitions."""

    topic: str
    partition: int | None
    key: bytes | None
    value: bytes | None
    headers: Pairs
    timestamp: int
    on_delivery: Callback | None


class Delays:
    def __init__(
        self,
        cluster: Cluster,
        config: ProducerConfig,
        stages: Stages,
        partitioner: Partitioner | None,
        accumulator: Accumulator,
        admission: Admission,
    ) -> None:
        self._cluster, self._config, self._stages, self._partitioner = cluster, config, stages, partitioner
        self._accumulator, self._admission = accumulator, admission
        self._hash_name = b"crc32" if partitioners.BY_NAME[config.partitioner] is partitioners.by_crc32 else b"murmur2"
        self._lines: dict[str, _Line] = {}  # By topic, while any record waits.

    def prepare(
        self,
        topic: str,
        value: Any,
        key: Any,
        partition: int | None,
        headers: Headers | None,
        timestamp: int | None,
        on_delivery: Callback | None,
        later: Later,
    ) -> Delayed:
        """For the caller's thread."""
        now_ms = self._cluster.host.clock.now_ms()
        own = check_delay(topic, later, timestamp, now_ms)
        self._check_open()
        if on_delivery is not None and not callable(on_delivery):
            raise InvalidUse(f"on_delivery={on_delivery!r} cannot be called. Pass a function that takes a Delivery.")
        if not isinstance(headers, Mapping | list | tuple | str | None) and hasattr(headers, "__iter__"):
            headers = list(headers)
        encode_headers(headers or ())  # For its errors.
        topic, value, key, partition, pairs, _ = self._stages.intercept(topic, value, key, partition, headers, None)
        check_target(topic)
        if taken := [name for name, _ in pairs if isinstance(name, str | bytes) and name in _OWN_NAMES]:
            raise InvalidUse(f"the header {taken[0]!r} is set by the producer for a delayed record. Leave it out.")
        if partition is not None and not _is_below(partition, 2**31):
            raise InvalidUse(f"partition is {partition!r}, and must be an int from 0 to {2**31 - 1}.")
        key = None if key is None else self._stages.encode_key(key)
        value = None if value is None else self._stages.encode_value(value)
        return Delayed(topic, partition, key, value, [*pairs, *own], now_ms, on_delivery)

    def append(self, record: Delayed) -> Delivery | None:
        """For the caller's thread. None if the record has to wait, and so to be passed to `admit`."""
        accumulator = self._accumulator
        route = accumulator.routes.get(delayed.DELAYED_PREFIX + record.topic)
        if route is None or not route.partition_count or route.waiting or accumulator.starved:
            return None
        if record.topic in self._lines:
            return None
        target_count = 0
        if self._needs_target(record):
            if (target := accumulator.routes.get(record.topic)) is None or not target.partition_count:
                return None
            target.is_used, target_count = True, target.partition_count
        return accumulator.append(route, *self._placed(record, route.partition_count, target_count))

    async def admit(self, record: Delayed) -> Delivery:
        with _Line.join(self._lines, record.topic) as line:
            async with line:
                count = await self._partition_count(record.topic)
                needs_target = self._needs_target(record)
                target_count = len(await self._admission.partitions_for(record.topic)) if needs_target else 0
                return await self._admission.admit(self._placed(record, count, target_count))

    async def cancel(self, topic: str, delay_id: str | bytes) -> list[Delivery]:
        """To every partition, since each is scheduled by itself and the id does not tell which has the record."""
        self._check_open()
        headers = encode_headers([(delayed.CANCEL, check_cancellation(topic, delay_id))])
        name, now_ms = delayed.DELAYED_PREFIX + topic, self._cluster.host.clock.now_ms()
        with _Line.join(self._lines, topic) as line:
            async with line:
                return [
                    await self._admission.admit(Waiting(name, number, None, None, headers, now_ms, None))
                    for number in range(await self._partition_count(topic))
                ]

    def _check_open(self) -> None:
        if (refusal := self._accumulator.refusal) is not None:
            raise refusal()

    def _needs_target(self, record: Delayed) -> bool:
        return self._partitioner is not None and record.partition is None

    def _placed(self, record: Delayed, count: int, target_count: int) -> Waiting:
        """Records of one key or partition share a partition of the delayed topic, and so keep their order."""
        topic, partition, key, value, headers, timestamp, on_delivery = record
        if self._partitioner is not None and partition is None:
            partition = self._partitioner(topic, key, target_count)
            if partition is not None and not _is_below(partition, target_count):
                raise InvalidUse(
                    f"the partitioner's result is {partition!r}, and must be an int from 0 to {target_count - 1}."
                )
        if partition is not None:
            headers, partition = [*headers, (delayed.PARTITION, b"%d" % partition)], partition % count
        else:
            headers = [*headers, (delayed.PARTITIONER, self._hash_name)]
            if self._partitioner is not None:  # It must not be asked about the delayed topic.
                partition = partitioners.by_murmur2(topic, key, count) or 0
        name = delayed.DELAYED_PREFIX + topic
        return Waiting(name, partition, key, value, encode_headers(headers), timestamp, on_delivery)

    async def _partition_count(self, topic: str) -> int:
        check_topic_name(topic)
        name = delayed.DELAYED_PREFIX + topic
        route = self._accumulator.routes.get(name)
        try:
            if self._config.allow_auto_create_topics and not (route and route.partition_count):
                async with self._cluster.host.clock.timeout(self._config.max_block_ms):
                    await self._create(topic, name)
            return len(await self._admission.partitions_for(name))
        except InvalidUse:
            raise
        except ClientError as error:
            raise NotDelivered(f"a record was not written: {error}") from error
        except TimeoutError:
            raise NotDelivered(
                f"a record for topic {name!r} has waited max_block_ms ({self._config.max_block_ms}). Check that the "
                f"brokers are running, and that topic {topic!r} exists."
            ) from None

    async def _create(self, topic: str, name: str) -> None:
        """With the target's replicas and size limit, which the broker's defaults may not match."""
        from ottla.client.admin import configs, topics
        from ottla.client.admin.descriptions import NewTopic

        cluster = self._cluster
        if name in await topics.describe(cluster, [name], partial=True):
            return
        count = len(await self._admission.partitions_for(topic))  # Creates the target, as a direct send would.
        target = (await topics.describe(cluster, [topic], partial=True)).get(topic)
        wanted = dict(delayed.KEEPING_CONFIGS)
        inherited = await configs.describe(cluster, [topic], ["max.message.bytes", "min.insync.replicas"], False, True)
        for key, setting in inherited.get(topic, {}).items():
            if setting.value is not None:
                room = _HEADER_ROOM_BYTES if key == "max.message.bytes" else 0
                wanted[key] = str(min(int(setting.value) + room, 2**31 - 1))
        new = NewTopic(name, min(count, MAX_NEW_PARTITIONS), target.replication_factor if target else -1, wanted)
        try:
            await topics.create(cluster, [new], validate_only=False, partial=False)
        except OutcomeUnknown:
            pass  # Waiting for its partitions will tell.
        except BrokerError as error:
            if error.code not in (ErrorCode.TOPIC_ALREADY_EXISTS, ErrorCode.INVALID_REPLICATION_FACTOR):
                raise  # While a broker is down, one that creates topics on first use may still do so.


class _Line:
    """The records for one topic that have to wait. They keep their order, and hold up no other topic's."""

    def __init__(self, lines: dict[str, "_Line"], topic: str) -> None:
        self._lines, self._topic, self._lock, self._length = lines, topic, asyncio.Lock(), 0

    @classmethod
    def join(cls, lines: dict[str, "_Line"], topic: str) -> "_Line":
        return lines.get(topic) or lines.setdefault(topic, cls(lines, topic))

    def __enter__(self) -> asyncio.Lock:
        self._length += 1
        return self._lock

    def __exit__(self, *_: object) -> None:
        self._length -= 1
        if not self._length:
            del self._lines[self._topic]


def _is_below(number: object, end: int) -> bool:
    return isinstance(number, int) and 0 <= number < end
