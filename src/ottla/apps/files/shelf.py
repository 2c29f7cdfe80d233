"""A sink's folder: a growing file for each partition, the finished ones, and a ledger that says what counts.

The ledger is replaced only after what it counts has been flushed, and a file is renamed only after the ledger says so.
So a start cuts each growing file back to the ledger, and goes on from the offsets there.
"""

import contextlib
import os
import time
from collections import defaultdict
from typing import NamedTuple

import msgspec

from ottla.errors import OttlaError
from ottla.host.disk import Disk

FORMAT = 1
_MAX_BUFFERED_BYTES = 8 << 20


class UnusableShelf(OttlaError):
    """The folder is in use, or does not go with the topic."""


class Rolling(NamedTuple):
    size_bytes: int
    age_s: float


class _Place(msgspec.Struct):
    """One partition's."""

    first_offset: int
    next_offset: int
    size_bytes: int = 0  # Of the growing file.
    begun_at_s: float = 0
    is_finished: bool = False


class _Versioned(msgspec.Struct):
    format: int


class _Ledger(_Versioned):
    topic_id: str
    suffix: str
    places: dict[int, _Place] = {}


class Shelf:
    def __init__(self, disk: Disk, folder: str, topic: str, topic_id: str, suffix: str, rolling: Rolling) -> None:
        self._disk, self._folder, self._topic, self._rolling = disk, folder, topic, rolling
        self._ledger_path = os.path.join(folder, f".{topic}.json")
        self._buffers: dict[int, list[bytes]] = defaultdict(list)
        self._buffered_bytes = 0
        self._has_passed = False
        disk.make_folder(folder)
        if (lock := disk.try_lock(os.path.join(folder, f".{topic}.lock"))) is None:
            raise UnusableShelf(f"another sink is writing {topic} to {folder}. Stop it, or choose another folder.")
        self._lock = lock
        try:
            self._ledger = self._read_ledger(_Ledger(FORMAT, topic_id, suffix))
            self._recover()
        except BaseException:
            lock.release()
            raise

    def close(self) -> None:
        """What was added since the last `save` is read again by the next start."""
        self._lock.release()

    def next_offset(self, partition: int) -> int | None:
        place = self._ledger.places.get(partition)
        return None if place is None else place.next_offset

    def add(self, partition: int, offset: int, data: bytes) -> None:
        place = self._ledger.places.get(partition)
        if place is None or not place.size_bytes:
            place = self._ledger.places[partition] = _Place(offset, offset, begun_at_s=time.time())
        self._buffers[partition].append(data)
        self._buffered_bytes += len(data)
        place.next_offset = offset + 1
        place.size_bytes += len(data)
        if place.size_bytes >= self._rolling.size_bytes or self._buffered_bytes >= _MAX_BUFFERED_BYTES:
            self.save()

    def pass_to(self, partition: int, offset: int) -> None:
        """Over transactions' markers and aborted records, whose deletion is then known to be no loss."""
        if (place := self._ledger.places.get(partition)) is not None and offset > place.next_offset:
            place.next_offset, self._has_passed = offset, True

    def save(self, finish_all: bool = False) -> None:
        """Flushes, and finishes the files that are large or old enough."""
        places, (size_bytes, age_s) = self._ledger.places, self._rolling
        for place in places.values():
            is_due = finish_all or place.size_bytes >= size_bytes or time.time() - place.begun_at_s >= age_s
            place.is_finished = is_due and place.size_bytes > 0
        touched = {*self._buffers, *(partition for partition, place in places.items() if place.is_finished)}
        if not touched and not self._has_passed:
            return
        for partition in touched:
            buffered_bytes = sum(map(len, self._buffers.get(partition, ())))
            if self._size_on_disk(partition) < places[partition].size_bytes - buffered_bytes:
                raise UnusableShelf(
                    f"{self._growing(partition)} was removed or cut while it grew. Leave the hidden files alone, "
                    "and start the sink again: it writes that one anew."
                )
        for partition, parts in self._buffers.items():
            data = b"".join(parts)
            self._write(self._growing(partition), data, places[partition].size_bytes - len(data))
        self._buffers.clear()
        self._buffered_bytes, self._has_passed = 0, False
        self._write(f"{self._ledger_path}.new", msgspec.json.encode(self._ledger), 0)
        self._disk.sync_folder(self._folder)
        self._disk.rename(f"{self._ledger_path}.new", self._ledger_path)
        self._disk.sync_folder(self._folder)
        self._publish()

    def _write(self, path: str, data: bytes, position: int) -> None:
        file = self._disk.open(path, create=True)
        file.truncate(position)
        file.write(data, position)
        file.sync()

    def _publish(self) -> None:
        for partition, place in self._ledger.places.items():
            if place.is_finished:
                name = f"{self._topic}-{partition}-{place.first_offset:020d}{self._ledger.suffix}"
                with contextlib.suppress(FileNotFoundError):  # It was renamed before a crash.
                    self._disk.rename(self._growing(partition), os.path.join(self._folder, name))
                place.size_bytes, place.is_finished = 0, False

    def _growing(self, partition: int) -> str:
        first_offset = self._ledger.places[partition].first_offset
        return os.path.join(self._folder, f".{self._topic}-{partition}-{first_offset:020d}.part")

    def _size_on_disk(self, partition: int) -> int:
        try:
            return self._disk.file_size(self._growing(partition))
        except FileNotFoundError:
            return 0

    def _recover(self) -> None:
        self._publish()
        for partition, place in self._ledger.places.items():
            if place.size_bytes:
                if self._size_on_disk(partition) < place.size_bytes:  # It was removed, so its records are read again.
                    place.size_bytes, place.next_offset = 0, place.first_offset
                else:
                    self._write(self._growing(partition), b"", place.size_bytes)

    def _read_ledger(self, fresh: _Ledger) -> _Ledger:
        path = self._ledger_path
        try:
            file = self._disk.open(path)
        except FileNotFoundError:
            return fresh
        content = file.read(0, file.size())
        try:
            if (found := msgspec.json.decode(content, type=_Versioned).format) > FORMAT:
                raise UnusableShelf(f"{path} has format {found}, and this Ottla reads up to {FORMAT}. Upgrade Ottla.")
            ledger = msgspec.json.decode(content, type=_Ledger)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UnusableShelf(f"{path} is damaged ({error}). Restore it, or choose another folder.") from None
        if ledger.topic_id != fresh.topic_id:
            raise UnusableShelf(f"{self._folder} holds an earlier topic named {self._topic}. Choose another folder.")
        if ledger.suffix != fresh.suffix:
            raise UnusableShelf(
                f"{self._folder} holds {ledger.suffix} files. Keep to that format, or choose another folder."
            )
        return ledger
