"""How far a file has been sent, and how to know that file again. Marks commit with the records, in a topic."""

from collections.abc import Mapping
from typing import Any

import msgspec

from ottla.apps.files.contents import Contents
from ottla.client.admin.blocking import Admin
from ottla.client.consumer.blocking import Consumer
from ottla.client.errors import BrokerError
from ottla.client.records import TopicPartition
from ottla.errors import OttlaError
from ottla.protocol.errors import ErrorCode

FORMAT = 1
HEAD_BYTES = 512
TAIL_BYTES = 256
_TOPIC_SETTINGS = {"cleanup.policy": "compact", "segment.bytes": str(16 << 20)}


class UnusableMarks(OttlaError):
    """The topic of positions holds something that this Ottla did not write."""


class Mark(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    path: bytes  # Where the file was first seen. It is the key of its records.
    inode: int
    offset: int = 0
    # The first and the last of the bytes before the offset. An inode is reused, and a copy has another.
    head: bytes = b""
    tail: bytes = b""
    is_spooled: bool = False
    # The file's ctime, once all of it is sent: a spooled file, or a copy that ends before the offset.
    done_at_ns: int | None = None

    def after(self, data: bytes) -> "Mark":
        head = self.head + data[: HEAD_BYTES - len(self.head)]
        tail = (self.tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        return msgspec.structs.replace(self, offset=self.offset + len(data), head=head, tail=tail)

    def fits(self, contents: Contents) -> bool:
        return contents.read(0, len(self.head)) == self.head and self._tail_in(contents) == self.tail

    def is_past_the_end_of(self, contents: Contents) -> bool:
        """Whether this is a copy that was made before the last lines that were sent."""
        head, tail = contents.read(0, len(self.head)), self._tail_in(contents)
        return bool(head) and self.head.startswith(head) and self.tail.startswith(tail) and tail != self.tail

    def _tail_in(self, contents: Contents) -> bytes:
        return contents.read(self.offset - len(self.tail), len(self.tail))


class _Versioned(msgspec.Struct):
    format: int


def marks_topic(name: str) -> str:
    return f"ottla.ingest.{name}"


def encode(mark: Mark | None) -> bytes | None:
    return None if mark is None else msgspec.json.encode(mark)


def load(topic: str, options: Mapping[str, Any]) -> dict[bytes, Mark]:
    """By id, oldest first. Makes the topic if need be. Whoever wrote it last must have been fenced."""
    place, marks = TopicPartition(topic, 0), dict[bytes, Mark]()
    with Admin(**options) as admin:
        try:
            admin.describe_topics([topic])
        except BrokerError as error:
            if error.code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
                raise
            admin.create_topic(topic, 1, configs=_TOPIC_SETTINGS)
        end = admin.list_offsets([place])[place]  # Not the stable end: the last commit's marker may be on its way.
    reading: dict[str, Any] = {"group_id": None, "isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    reading |= {"group_instance_id": None}
    with Consumer(**{**options, **reading}, key_deserializer=bytes, value_deserializer=bytes) as consumer:
        consumer.assign([place])
        for record in consumer.read_to_end({place: end}):
            if record.value is None:
                marks.pop(record.key or b"", None)
            else:
                marks[record.key or b""] = _decode(record.value, f"offset {record.offset} of {topic}")
    return dict(sorted(marks.items()))


def _decode(value: bytes, where: str) -> Mark:
    try:
        if (found := msgspec.json.decode(value, type=_Versioned).format) > FORMAT:
            raise UnusableMarks(f"{where} has format {found}, and this Ottla reads up to {FORMAT}. Upgrade Ottla.")
        return msgspec.json.decode(value, type=Mark)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UnusableMarks(f"{where} is no position in a file ({error}). Choose another --name.") from None
