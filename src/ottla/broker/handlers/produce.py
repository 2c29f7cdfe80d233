# cython: boundscheck=True, wraparound=True
"""Produce: validate, append, and answer once the batches are as safe as `acks` asks."""

import functools
from collections.abc import Awaitable

from ottla.broker.services import Call, HangUp, Services
from ottla.host.agenda import Promise
from ottla.metadata.names import INTERNAL_TOPICS
from ottla.protocol.batch import LOG_APPEND_TIME, TRANSACTIONAL, BatchHeader, codec_of
from ottla.protocol.compression import Compression
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Identity
from ottla.protocol.messages.produce import ProducedPartition, ProducedTopic, ProduceRequest, ProduceResponse
from ottla.protocol.validation import InvalidRecords, TooMuchWork, validate
from ottla.replication.leaders import redirect_producer
from ottla.replication.partition import Partition
from ottla.transactions.admission import Admission

# What one request may inflate on the loop, a few milliseconds' worth. Batches beyond it go to a worker.
INLINE_WORK_BYTES = 2 << 20
_NOTHING = memoryview(b"")

# A batch that is appended and not yet acknowledged, with the offset after it.
_Unacknowledged = tuple[Partition, int, ProducedPartition]

# What a client is told instead, if its version is below the number.
_STAND_INS = {
    ErrorCode.KAFKA_STORAGE_ERROR: (4, ErrorCode.NOT_LEADER_OR_FOLLOWER),
    ErrorCode.TRANSACTION_ABORTABLE: (11, ErrorCode.INVALID_TXN_STATE),
    ErrorCode.COORDINATOR_NOT_AVAILABLE: (2**15, ErrorCode.NOT_ENOUGH_REPLICAS),  # Every producer retries this one.
}


class _Deferred:
    """A batch that waits for a worker or for its transaction's coordinator, or that is behind one which does."""

    def __init__(
        self, partition: Partition, batch: memoryview, header: BatchHeader | None, result: ProducedPartition
    ) -> None:
        self.partition = partition
        self.batch = batch
        self.header = header  # Once it is validated.
        self.result = result


def handle(broker: Services, call: Call, request: ProduceRequest) -> ProduceResponse | Awaitable[object] | None:
    now_ms, version, acks = broker.host.clock.now_ms(), call.version, request.acks
    response = ProduceResponse([])
    unacknowledged: list[_Unacknowledged] = []
    deferred: list[_Deferred] = []
    has_refused, find = False, broker.replicas.get
    for topic in request.topic_data:
        name = topic.name if version < 13 else topic.topic_id
        results: list[ProducedPartition] = []
        response.responses.append(ProducedTopic(topic.name, topic.topic_id, results))
        max_work_bytes = INLINE_WORK_BYTES // (len(request.topic_data) * len(topic.partition_data) or 1)
        for data in topic.partition_data:
            results.append(result := ProducedPartition(index := data.index))
            batch = records if type(records := data.records) is memoryview else _NOTHING
            try:
                if not -1 <= acks <= 1:
                    raise Refusal(ErrorCode.INVALID_REQUIRED_ACKS, "acks must be 0, 1 or -1 (all).")
                partition = find(name, index)
                if partition.topic in INTERNAL_TOPICS:
                    raise Refusal(ErrorCode.INVALID_TOPIC_EXCEPTION, f"Only brokers write to {partition.topic}.")
                if partition.leadership is None:
                    partition.check_role()
                if version < 7 and codec_of(batch) == Compression.ZSTD:
                    raise Refusal(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7 or later.")
                batch, header = validate(batch, partition.config.batches, now_ms, max_work_bytes)
                if deferred or (header.attributes & TRANSACTIONAL and not continues_transaction(partition, header)):
                    deferred.append(_Deferred(partition, batch, header, result))
                else:
                    _append(acks, partition, batch, header, now_ms, result, unacknowledged)
            except TooMuchWork:
                deferred.append(_Deferred(partition, batch, None, result))
            except Refusal as refusal:
                refuse(broker, version, result, refusal)
                has_refused = True
    if deferred:
        if not _admit_at_once(broker.transactions.admission, call, request, deferred):
            for one in deferred:
                one.batch = memoryview(bytearray(one.batch))  # The frame's buffer is reused.
            return _finish(broker, call, request, response, deferred, unacknowledged)
        has_refused |= _append_admitted(broker, call, request, deferred, {}, now_ms, unacknowledged)
    if has_refused:
        redirect_producer(broker.replicas.context.image, call, response)
    return _answer(broker, call, request, response, unacknowledged)


async def _finish(
    broker: Services,
    call: Call,
    request: ProduceRequest,
    response: ProduceResponse,
    deferred: list[_Deferred],
    unacknowledged: list[_Unacknowledged],
) -> ProduceResponse | None:
    clock, valid, transactional = broker.host.clock, [], []
    for one in deferred:
        try:
            if one.header is None:
                rules = one.partition.config.batches
                one.batch, one.header = await broker.inflation.validate(one.batch, rules, clock.now_ms())
        except Refusal as refusal:
            refuse(broker, call.version, one.result, refusal)
            continue
        valid.append(one)
        if one.header is not None and one.header.attributes & TRANSACTIONAL:
            transactional.append((one.partition, one.header))
    refusals = await _admit(broker.transactions.admission, call, request, transactional) if transactional else {}
    _append_admitted(broker, call, request, valid, refusals, clock.now_ms(), unacknowledged)
    redirect_producer(broker.replicas.context.image, call, response)
    answer = _answer(broker, call, request, response, unacknowledged)
    if isinstance(answer, Promise):
        await answer
    return None if answer is None else response


async def _admit(
    admission: Admission, call: Call, request: ProduceRequest, batches: list[tuple[Partition, BatchHeader]]
) -> dict[Partition, Refusal]:
    partitions = [partition for partition, _ in batches]
    producer, *others = {_producer_of(header) for _, header in batches}
    if request.transactional_id is None:
        message = "A transactional batch needs a transactional id."
        return dict.fromkeys(partitions, Refusal(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, message))
    if others:
        message = "The transactional batches of one request must come from one producer."
        return dict.fromkeys(partitions, Refusal(ErrorCode.INVALID_PRODUCER_ID_MAPPING, message))
    return await admission.admit(request.transactional_id, producer, partitions, adds=call.version >= 12)


def _admit_at_once(admission: Admission, call: Call, request: ProduceRequest, deferred: list[_Deferred]) -> bool:
    """For batches that are all valid, and all of one producer's transaction."""
    first, partitions = deferred[0].header, []
    if first is None or request.transactional_id is None:
        return False
    for one in deferred:
        header = one.header
        if header is None or not header.attributes & TRANSACTIONAL:
            return False
        if header.producer_id != first.producer_id or header.producer_epoch != first.producer_epoch:
            return False
        partitions.append(one.partition)
    return admission.admit_at_once(request.transactional_id, _producer_of(first), partitions, call.version >= 12)


def _producer_of(header: BatchHeader) -> Identity:
    return Identity(header.producer_id, header.producer_epoch)


def continues_transaction(partition: Partition, header: BatchHeader) -> bool:
    """Such a write needs no question to the coordinator."""
    return partition.log.producers.is_in_transaction(header.producer_id, header.producer_epoch)


def _append_admitted(
    broker: Services,
    call: Call,
    request: ProduceRequest,
    valid: list[_Deferred],
    refusals: dict[Partition, Refusal],
    now_ms: int,
    unacknowledged: list[_Unacknowledged],
) -> bool:
    """True if any is refused."""
    admission, has_refused = broker.transactions.admission, False
    for one in valid:
        header = one.header
        assert header is not None
        try:
            if header.attributes & TRANSACTIONAL:
                admission.check_order(one.partition, header, refusals.get(one.partition))
            _append(request.acks, one.partition, one.batch, header, now_ms, one.result, unacknowledged)
        except Refusal as refusal:
            refuse(broker, call.version, one.result, refusal)
            has_refused = True
    return has_refused


def _append(
    acks: int,
    partition: Partition,
    batch: memoryview,
    header: BatchHeader,
    now_ms: int,
    result: ProducedPartition,
    unacknowledged: list[_Unacknowledged],
) -> None:
    end_offset = partition.append(batch, header, now_ms, acks)
    result.base_offset, result.log_start_offset = header.base_offset, partition.log.start_offset
    if header.attributes & LOG_APPEND_TIME:
        result.log_append_time_ms = header.max_timestamp
    if not partition.is_acknowledged(end_offset, acks):
        unacknowledged.append((partition, end_offset, result))


def refuse(broker: Services, version: int, result: ProducedPartition, refusal: Refusal) -> None:
    broker.replicas.context.tally.failed_produces[refusal.code] += 1
    known_from, stand_in = _STAND_INS.get(refusal.code, (0, refusal.code))
    result.error_code = refusal.code if version >= known_from else stand_in
    result.error_message = str(refusal)
    if isinstance(refusal, InvalidRecords):
        result.record_errors = refusal.culprits


def _answer(
    broker: Services,
    call: Call,
    request: ProduceRequest,
    response: ProduceResponse,
    unacknowledged: list[_Unacknowledged],
) -> ProduceResponse | Promise[ProduceResponse] | None:
    if request.acks == 0:
        for topic in response.responses:
            for result in topic.partition_responses:
                if result.error_code:  # Closing makes the producer refresh its metadata.
                    raise HangUp(f"a write with acks=0 failed: {result.error_message}")
        return None
    return _promise(broker, call, request, response, unacknowledged) if unacknowledged else response


def _promise(
    broker: Services,
    call: Call,
    request: ProduceRequest,
    response: ProduceResponse,
    unacknowledged: list[_Unacknowledged],
) -> Promise[ProduceResponse]:
    answered: Promise[ProduceResponse] = Promise(broker.tasks.agenda)
    remaining, has_failed = len(unacknowledged), False

    def settle(result: ProducedPartition, code: ErrorCode) -> None:
        nonlocal remaining, has_failed
        if code:
            result.error_code, result.base_offset, has_failed = code, -1, True
            broker.replicas.context.tally.failed_produces[code] += 1
        remaining -= 1
        if not remaining:
            if has_failed:
                redirect_producer(broker.replicas.context.image, call, response)
            answered.set_result(response)

    for partition, end_offset, result in unacknowledged:
        partition.wait(end_offset, request.acks, request.timeout_ms, functools.partial(settle, result))
    return answered
