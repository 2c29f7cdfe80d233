"""Produce: validate, append, and answer once the batches are as safe as `acks` asks."""

import asyncio
import functools
from collections.abc import Awaitable

from ottla.broker.services import Call, HangUp, Services
from ottla.metadata.names import INTERNAL_TOPICS
from ottla.protocol.batch import LOG_APPEND_TIME, BatchHeader, codec_of
from ottla.protocol.compression import Compression
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.produce import ProducedPartition, ProducedTopic, ProduceRequest, ProduceResponse
from ottla.protocol.validation import InvalidRecords, TooMuchWork, validate
from ottla.replication.partition import Partition

# What one request may inflate on the loop, a few milliseconds' worth. Batches beyond it go to a worker.
_INLINE_WORK_BYTES = 2 << 20
_NOTHING = memoryview(b"")

# A batch that is appended and not yet acknowledged, with the offset after it.
_Unacknowledged = tuple[Partition, int, ProducedPartition]


def handle(
    broker: Services, call: Call, request: ProduceRequest
) -> ProduceResponse | Awaitable[ProduceResponse | None] | None:
    now_ms = broker.host.clock.now_ms()
    response = ProduceResponse([])
    unacknowledged: list[_Unacknowledged] = []
    heavy: list[tuple[Partition, memoryview, ProducedPartition]] = []
    for topic in request.topic_data:
        results: list[ProducedPartition] = []
        response.responses.append(ProducedTopic(topic.name, topic.topic_id, results))
        max_work_bytes = _INLINE_WORK_BYTES // (len(request.topic_data) * len(topic.partition_data) or 1)
        for data in topic.partition_data:
            results.append(result := ProducedPartition(data.index))
            batch = data.records if isinstance(data.records, memoryview) else _NOTHING
            try:
                if not -1 <= request.acks <= 1:
                    raise Refusal(ErrorCode.INVALID_REQUIRED_ACKS, "acks must be 0, 1 or -1 (all).")
                partition = broker.replicas.get(topic.name if call.version < 13 else topic.topic_id, data.index)
                if partition.topic in INTERNAL_TOPICS:
                    raise Refusal(ErrorCode.INVALID_TOPIC_EXCEPTION, f"Only brokers write to {partition.topic}.")
                if partition.leadership is None:
                    partition.check_role()
                if call.version < 7 and codec_of(batch) == Compression.ZSTD:
                    raise Refusal(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7 or later.")
                if heavy:  # Keep the request's order.
                    raise TooMuchWork
                batch, header = validate(batch, partition.config.batches, now_ms, max_work_bytes)
                _append(request, partition, batch, header, now_ms, result, unacknowledged)
            except TooMuchWork:
                heavy.append((partition, memoryview(bytearray(batch)), result))  # The frame's buffer is reused.
            except Refusal as refusal:
                _refuse(call, result, refusal)
    if heavy:
        return _finish_in_workers(broker, call, request, response, heavy, unacknowledged)
    return _answer(request, response, unacknowledged)


async def _finish_in_workers(
    broker: Services,
    call: Call,
    request: ProduceRequest,
    response: ProduceResponse,
    heavy: list[tuple[Partition, memoryview, ProducedPartition]],
    unacknowledged: list[_Unacknowledged],
) -> ProduceResponse | None:
    for partition, batch, result in heavy:
        now_ms = broker.host.clock.now_ms()
        try:
            batch, header = await broker.host.workers.run(validate, batch, partition.config.batches, now_ms)
            _append(request, partition, batch, header, now_ms, result, unacknowledged)
        except Refusal as refusal:
            _refuse(call, result, refusal)
    answer = _answer(request, response, unacknowledged)
    return await answer if isinstance(answer, asyncio.Future) else answer


def _append(
    request: ProduceRequest,
    partition: Partition,
    batch: memoryview,
    header: BatchHeader,
    now_ms: int,
    result: ProducedPartition,
    unacknowledged: list[_Unacknowledged],
) -> None:
    end_offset = partition.append(batch, header, now_ms, request.acks)
    result.base_offset, result.log_start_offset = header.base_offset, partition.log.start_offset
    if header.attributes & LOG_APPEND_TIME:
        result.log_append_time_ms = header.max_timestamp
    if not partition.is_acknowledged(end_offset, request.acks):
        unacknowledged.append((partition, end_offset, result))


def _refuse(call: Call, result: ProducedPartition, refusal: Refusal) -> None:
    is_unknown_to_client = refusal.code == ErrorCode.KAFKA_STORAGE_ERROR and call.version < 4
    result.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER if is_unknown_to_client else refusal.code
    result.error_message = str(refusal)
    if isinstance(refusal, InvalidRecords):
        result.record_errors = refusal.culprits


def _answer(
    request: ProduceRequest, response: ProduceResponse, unacknowledged: list[_Unacknowledged]
) -> ProduceResponse | asyncio.Future[ProduceResponse] | None:
    if request.acks == 0:
        for topic in response.responses:
            for result in topic.partition_responses:
                if result.error_code:  # Closing makes the producer refresh its metadata.
                    raise HangUp(f"a write with acks=0 failed: {result.error_message}")
        return None
    if not unacknowledged:
        return response
    answered: asyncio.Future[ProduceResponse] = asyncio.get_running_loop().create_future()
    remaining = len(unacknowledged)

    def settle(result: ProducedPartition, code: ErrorCode) -> None:
        nonlocal remaining
        if code:
            result.error_code, result.base_offset = code, -1
        remaining -= 1
        if not remaining and not answered.done():
            answered.set_result(response)

    for partition, end_offset, result in unacknowledged:
        partition.wait(end_offset, request.acks, request.timeout_ms, functools.partial(settle, result))
    return answered
