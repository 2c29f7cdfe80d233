# cython: boundscheck=True, wraparound=True
"""A shortcut for a produce request that differs from an earlier one on its connection only in its batch.

librdkafka, and any producer with one busy partition, sends nothing else. The batch is validated and appended as in
`handlers/produce.py`; what is saved is building the request and the response as objects, a third of a small write.
"""

import functools
import struct
from collections.abc import Callable

import msgspec

from ottla.broker.handlers.produce import INLINE_WORK_BYTES, continues_transaction, refuse
from ottla.broker.services import Call, Services
from ottla.host.agenda import Promise
from ottla.metadata.names import INTERNAL_TOPICS
from ottla.protocol.apis import PRODUCE
from ottla.protocol.batch import CODEC_POSITION, HEADER_BYTES, LOG_APPEND_TIME, TRANSACTIONAL, read_header
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.produce import (
    ProducedPartition,
    ProducedTopic,
    ProducePartition,
    ProduceRequest,
    ProduceResponse,
    ProduceTopic,
)
from ottla.protocol.validation import TooMuchWork, validate
from ottla.replication.leaders import redirect_producer
from ottla.replication.partition import Partition

_MAX_SHAPES = 256
_MAX_SHAPES_IN_ALL = 20_000  # Past this, a connection learns only its first.
_MAX_HEAD_BYTES = 1024
_FIRST_VERSION = 7  # From here on, versions differ only in what is in a shape.
_HEAD_START = 8  # After the API key, the version and the correlation id.
_INT32 = struct.Struct(">i").unpack_from
_NO_TAGS = bytes(3)  # Those of the partition, the topic and the request.
_MARK = -(2**63)

Reply = bytes | ProduceResponse


class _Shape(msgspec.Struct, frozen=True, weakref=True):
    call: Call
    is_flexible: bool
    is_transactional: bool
    acks: int
    timeout_ms: int
    partition: Partition
    # The reply to a success: its length, the correlation id, `before`, three numbers, and `after`.
    pack: Callable[..., bytes]
    size: int
    before: bytes
    after: bytes


class RepeatedProduce:
    def __init__(self, broker: Services) -> None:
        self._broker, self._now_ms = broker, broker.host.clock.now_ms
        self._shapes: dict[bytes, _Shape] = {}  # By all that comes between the correlation id and the batch's size.
        self._head_end = 0  # Of the last.

    def learn(self, call: Call, request: ProduceRequest) -> None:
        if call.version < _FIRST_VERSION or request.acks not in (-1, 1) or len(request.topic_data) != 1:
            return
        (topic,) = request.topic_data
        if len(topic.partition_data) != 1 or len(call.client_id) > _MAX_HEAD_BYTES:
            return
        try:
            index = topic.partition_data[0].index
            partition = self._broker.replicas.get(topic.name if call.version < 13 else topic.topic_id, index)
        except Refusal:
            return
        blank = [ProduceTopic(topic.name, topic.topic_id, [ProducePartition(index, b"")])]
        framed = PRODUCE.frame_request(
            msgspec.structs.replace(request, topic_data=blank), call.version, 0, call.client_id
        )
        head = framed[4 + _HEAD_START : -4]  # An empty batch's size, with any tags after it, takes four bytes.
        if partition.is_leader and partition.topic not in INTERNAL_TOPICS and len(head) <= _MAX_HEAD_BYTES:
            self._head_end = _HEAD_START + len(head)
            if len(self._shapes) == _MAX_SHAPES and not next(iter(self._shapes.values())).partition.is_leader:
                del self._shapes[next(iter(self._shapes))]
            in_all = self._broker.produce_shapes
            if head not in self._shapes and len(self._shapes) < (
                _MAX_SHAPES if len(in_all) < _MAX_SHAPES_IN_ALL else 1
            ):
                shape = self._shapes[head] = _shape_of(call, request, partition)
                in_all[id(shape)] = shape

    def serve(self, frame: memoryview, version: int, correlation_id: int) -> Reply | Promise[Reply] | None:
        """None, having changed nothing, if the request has to go the long way."""
        start, end = self._head_end, len(frame)
        shape = self._shapes.get(head := frame[_HEAD_START:start].tobytes())
        if shape is None or end - start < HEADER_BYTES + 8:
            return None
        partition = shape.partition
        if shape.call.version != version or partition.leadership is None:
            del self._shapes[head]
            return None
        if not shape.is_flexible:
            (size,), start = _INT32(frame, start), start + 4
        elif frame[-3:] == _NO_TAGS:
            (size, start), end = _compact_size(frame, start), end - 3
        else:
            return None
        if size != end - start:
            return None
        if frame[start + CODEC_POSITION] & TRANSACTIONAL and not (
            shape.is_transactional and continues_transaction(partition, read_header(frame, start))
        ):
            return None
        now_ms = self._now_ms()
        try:
            batch, header = validate(frame[start:end], partition.config.batches, now_ms, INLINE_WORK_BYTES)
            end_offset = partition.append(batch, header, now_ms, shape.acks)
        except TooMuchWork:
            return None
        except Refusal as refusal:
            refuse(self._broker, version, result := ProducedPartition(partition.index), refusal)
            return self._failure(shape, result)
        appended_ms = header.max_timestamp if header.attributes & LOG_APPEND_TIME else -1
        log = partition.log
        reply = shape.pack(
            shape.size, correlation_id, shape.before, header.base_offset, appended_ms, log.start_offset, shape.after
        )
        if end_offset <= log.high_watermark or partition.is_acknowledged(end_offset, shape.acks):
            return reply
        answer: Promise[Reply] = Promise(self._broker.tasks.agenda)
        partition.wait(end_offset, shape.acks, shape.timeout_ms, functools.partial(self._settle, answer, shape, reply))
        return answer

    def _settle(self, answer: Promise[Reply], shape: _Shape, reply: bytes, code: ErrorCode) -> None:
        if code:
            self._broker.replicas.context.tally.failed_produces[code] += 1
        answer.set_result(self._failure(shape, ProducedPartition(shape.partition.index, code)) if code else reply)

    def _failure(self, shape: _Shape, result: ProducedPartition) -> ProduceResponse:
        response = _response(shape.partition, result)
        redirect_producer(self._broker.replicas.context.image, shape.call, response)
        return response


def _compact_size(frame: memoryview, position: int) -> tuple[int, int]:
    """And the position after it. A size of over four bytes comes out wrong, which sends it the long way."""
    size = 0
    for shift in range(0, 28, 7):
        byte, position = frame[position], position + 1
        size |= (byte & 0x7F) << shift
        if byte < 0x80:
            return size - 1, position
    return -1, position


def _response(partition: Partition, result: ProducedPartition) -> ProduceResponse:
    return ProduceResponse([ProducedTopic(partition.topic, partition.key[0], [result])])


def _shape_of(call: Call, request: ProduceRequest, partition: Partition) -> _Shape:
    """The reply's layout is taken from the codec, by finding marks where the three numbers go."""
    version = call.version
    marked = _response(partition, ProducedPartition(partition.index, ErrorCode.NONE, _MARK, _MARK, _MARK))
    body = b"\0" * PRODUCE.has_response_tags(version) + PRODUCE.response_layout(version).write(marked)
    before, _, after = body.rpartition(_MARK.to_bytes(8, signed=True) * 3)
    layout = struct.Struct(f">ii{len(before)}sqqq{len(after)}s")
    facts = (call, PRODUCE.is_flexible(version), bool(request.transactional_id), request.acks, request.timeout_ms)
    return _Shape(*facts, partition, layout.pack, layout.size - 4, before, after)
