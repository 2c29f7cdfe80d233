"""A commit or a snapshot as a node: a line of JSON, then the payload, unless that is so large that it is in chunks.

Chunks are written first, and mean nothing until the one node that points to them is. They are named for the revision
and the content, so a commit that is sent again finds its own.
"""

import hashlib

import msgspec

from ottla.metadata.changes import UnreadableMetadata
from ottla.metadata.store import Entry
from ottla.metadata.stores.zookeeper.layout import CHUNKS
from ottla.metadata.stores.zookeeper.operations import MAX_DATA_BYTES, Create
from ottla.metadata.stores.zookeeper.session import Session


class Header(msgspec.Struct, frozen=True, omit_defaults=True):
    revision: int
    chunks: int = 0
    digest: str = ""

    @property
    def chunk_paths(self) -> list[str]:
        return [f"{CHUNKS}/{self.revision}.{self.digest}.{number}" for number in range(self.chunks)]


def header_of(data: bytes) -> Header:
    """An empty node stands for revision 0."""
    try:
        return msgspec.json.decode(data.partition(b"\n")[0], type=Header) if data else Header(0)
    except msgspec.DecodeError as error:
        raise damaged(str(error)) from error


def damaged(cause: str) -> UnreadableMetadata:
    return UnreadableMetadata(f"the metadata in ZooKeeper is damaged ({cause}). Restore it from a backup.")


async def prepare(session: Session, entry: Entry) -> bytes:
    """Writes the chunks, if any, and returns the data of the node that publishes the entry."""
    payload = entry.payload
    if len(payload) <= MAX_DATA_BYTES:
        return msgspec.json.encode(Header(entry.revision)) + b"\n" + payload
    starts = range(0, len(payload), MAX_DATA_BYTES)
    header = Header(entry.revision, len(starts), _digest(payload))
    for path, start in zip(header.chunk_paths, starts, strict=True):  # One at a time: heartbeats pass between them.
        is_new = await session.apply([Create(path, payload[start : start + MAX_DATA_BYTES])])
        if not is_new and await session.get(CHUNKS) is None:
            raise session.unavailable(f"the node {CHUNKS} is gone")
    return msgspec.json.encode(header) + b"\n"


async def load(session: Session, data: bytes) -> Entry | None:
    """None if a chunk has been trimmed."""
    header = header_of(data)
    if not header.chunks:
        return Entry(header.revision, data.partition(b"\n")[2])
    chunks = []
    for path in header.chunk_paths:
        if (chunk := await session.get(path)) is None:
            return None
        chunks.append(chunk.data)
    payload = b"".join(chunks)
    if _digest(payload) != header.digest:
        raise damaged(f"the chunks of revision {header.revision} have changed")
    return Entry(header.revision, payload)


def _digest(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()[:32]
