"""Makes, reads back and compares the records of the interoperability tests."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.clients.admin import unique_name
from tests.support.clients.interface import CODECS, Client, Record
from tests.support.clients.member import Member

BATCH_HEADER = struct.Struct(">qiibIhiqqqhii")


class StoredBatch(NamedTuple):
    codec: str
    producer_id: int
    base_sequence: int
    record_count: int


def only_with(*names: str) -> pytest.MarkDecorator:
    """For a test of something that the other clients cannot do."""
    return pytest.mark.parametrize("client", names, indirect=True)


def numbered_records(offsets: range, partitions: int = 1) -> list[Record]:
    """Records that compress well, each with the offset that it should get."""
    return [
        Record(partition, f"key-{offset}", f"value {offset} of {partition} " + "ottla " * 20, offset=offset)
        for partition in range(partitions)
        for offset in offsets
    ]


def untimed(records: Iterable[Record]) -> list[Record]:
    return [record._replace(timestamp_ms=None) for record in records]


def read_back(client: Client, address: str, topic: str, count: int) -> list[Record]:
    with Member(client, address, topic, unique_name("group")) as member:
        return member.read(count)


def stored_batches(data_dir: Path, topic: str, partition: int = 0) -> Iterator[StoredBatch]:
    """Reads the batch headers of a partition from its files, with none of the broker's code."""
    for segment in sorted((data_dir / f"{topic}-{partition}").glob("*.log")):
        data, position = segment.read_bytes(), 0
        while position < len(data):
            _, size, _, _, _, attributes, *_, producer_id, _, sequence, count = BATCH_HEADER.unpack_from(data, position)
            yield StoredBatch(CODECS[attributes & 7], producer_id, sequence, count)
            position += 12 + size
