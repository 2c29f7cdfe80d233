"""A consumer's place in one partition, and what each answer from its leader does to that. No I/O."""

from ottla.client.consumer.config import ConsumerConfig
from ottla.client.errors import BrokerError, ClientError, CorruptRecords, LogTruncated, OffsetOutOfRange
from ottla.client.records import ConsumerRecord, Position, TopicPartition
from ottla.errors import OttlaError
from ottla.protocol.batch import CONTROL, has_valid_crc, read_records, split_batches
from ottla.protocol.codec import READ_ERRORS
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_for_leader_epoch import EpochEnd


class Cursor:
    def __init__(self, partition: TopicPartition, position: Position | None, config: ConsumerConfig) -> None:
        self.partition = partition
        self._may_reset = config.auto_offset_reset != "none"
        self.position = position  # After what the caller has been handed.
        self.fetch_position = position  # After `records`. None until auto_offset_reset has been applied.
        self.records: list[ConsumerRecord] = []  # Of one fetch at most.
        self.topic_id: bytes | None = None
        self.checked_epoch = -1  # The leader epoch under which the log was seen to hold all that has been read.
        self.error: ClientError | None = None  # It stands until a seek replaces the cursor.
        self.obstacle: ClientError | None = None  # A failure that may pass.
        self.retry_ms = 0.0
        self.failures = 0
        if position is None:
            self.lose_place()

    @property
    def wants_records(self) -> bool:
        return not self.records and self.error is None

    def drain(self) -> list[ConsumerRecord]:
        records, self.records, self.position = self.records, [], self.fetch_position
        return records

    def lose_place(self) -> None:
        if self._may_reset:
            self.fetch_position, self.checked_epoch = None, -1
        else:
            self.error = OffsetOutOfRange(self.partition, self.fetch_position.offset if self.fetch_position else None)

    def take_error(self, code: int) -> None:
        error = BrokerError(code, self.partition)
        if code == ErrorCode.OFFSET_OUT_OF_RANGE:
            self.lose_place()
        elif error.is_retriable:
            self.obstacle = error
        else:
            self.error = error

    def take_epoch_end(self, position: Position, end: EpochEnd, leader_epoch: int) -> None:
        """The epoch of the last record read must reach, in the new leader's log, as far as was read (KIP-320)."""
        if end.end_offset < 0:
            self.lose_place()
        elif end.end_offset < position.offset:
            self.error = LogTruncated(self.partition, position.offset, Position(end.end_offset, end.leader_epoch))
        else:
            self.checked_epoch = leader_epoch

    def take_batches(self, position: Position, data: bytes | memoryview) -> None:
        topic, number = self.partition
        for header, batch in split_batches(data):
            if header.last_offset < position.offset:
                continue
            try:
                records = read_records(batch, header) if has_valid_crc(batch, header) else None
            except (OttlaError, *READ_ERRORS):
                records = None
            if records is None:
                self.error = CorruptRecords(self.partition, header.base_offset, header.last_offset + 1)
                return
            if not header.attributes & CONTROL:
                self.records += [
                    ConsumerRecord(topic, number, offset, header.leader_epoch, timestamp, key, value, headers)
                    for key, value, timestamp, headers, offset in records
                    if offset >= position.offset
                ]
            self.fetch_position = position = Position(header.last_offset + 1, header.leader_epoch)
