"""`partition.metadata`: which topic a folder belongs to. A name can be used again; a topic id cannot."""

from ottla.host import Disk
from ottla.protocol.ids import format_id, parse_id
from ottla.storage.files import read_file, seal, unseal, write_file

IDENTITY_FILE = "partition.metadata"
_PREFIX = b"version: 0\ntopic_id: "


def write_topic_id(disk: Disk, folder: str, topic_id: bytes) -> None:
    """Kafka's two lines and a CRC: a changed id would pass for a deleted topic's. The first flush makes it durable."""
    write_file(disk, f"{folder}/{IDENTITY_FILE}", seal(_PREFIX + format_id(topic_id).encode()))


def read_topic_id(disk: Disk, folder: str) -> bytes | None:
    content = unseal(read_file(disk, f"{folder}/{IDENTITY_FILE}") or b"") or b""
    try:
        return parse_id(content.removeprefix(_PREFIX).decode())
    except ValueError:
        return None
