"""A Disk in memory that knows what has been flushed, and can crash, lose power, fill up and go cold.

A power cut keeps what was flushed and a random part of the rest. It promises only two orders: changes to one name
persist in turn, and no write to a file outlives an earlier truncation of it that was lost.
"""

import errno
import os
from collections.abc import Callable
from random import Random


class Crashed(Exception):
    """The process that made this call is dead. It is no OSError, so nothing handles it and carries on."""


def _error(code: int, path: str | None = None) -> OSError:
    return OSError(code, os.strerror(code), path)


def _change(content: bytearray, position: int, data: bytes | None) -> None:
    """A write, or without data a truncation."""
    if position > len(content):
        content += bytes(position - len(content))
    if data is None:
        del content[position:]
    else:
        content[position : position + len(data)] = data


class _Content:
    __slots__ = ("current", "flushed", "unflushed")

    def __init__(self) -> None:
        self.current = bytearray()
        self.flushed = bytearray()
        self.unflushed: list[tuple[int, bytes | None]] = []

    def change(self, position: int, data: bytes | None) -> None:
        _change(self.current, position, data)
        self.unflushed.append((position, data))

    def sync(self) -> None:
        for position, data in self.unflushed:
            _change(self.flushed, position, data)
        self.unflushed.clear()

    def lose_power(self, random: Random, loss: float) -> None:
        if not self.unflushed:
            return
        leaves_holes = random.random() < 0.5
        for position, data in self.unflushed:
            if random.random() >= loss:
                _change(self.flushed, position, data)
                continue
            if data is None or loss == 1:
                break
            torn = data[: random.randint(0, len(data))]
            _change(self.flushed, position, torn)
            if not leaves_holes:
                break
            self.flushed += bytes(max(position + len(data) - len(self.flushed), 0))
        self.current = self.flushed.copy()
        self.unflushed.clear()

    def used_bytes(self) -> int:
        return len(self.current)


class _Folder:
    __slots__ = ("current", "flushed", "unflushed")

    def __init__(self) -> None:
        self.current: _Names = {}
        self.flushed: _Names = {}
        self.unflushed: list[_Renaming] = []

    def change(self, names: "_Renaming") -> None:
        _rename(self.current, names)
        self.unflushed.append(names)

    def sync(self) -> None:
        if self.unflushed:
            self.flushed = self.current.copy()
            self.unflushed.clear()

    def lose_power(self, random: Random, loss: float) -> None:
        stuck: set[str] = set()
        for names in self.unflushed:
            if random.random() < loss or not stuck.isdisjoint(names):
                stuck.update(names)
            else:
                _rename(self.flushed, names)
        self.current = self.flushed.copy()
        self.unflushed.clear()
        for node in self.current.values():
            node.lose_power(random, loss)

    def used_bytes(self) -> int:
        return sum(node.used_bytes() for node in self.current.values())


_Names = dict[str, _Content | _Folder]
_Renaming = dict[str, _Content | _Folder | None]  # One atomic change to a folder. None removes the name.


def _rename(entries: _Names, names: _Renaming) -> None:
    for name, node in names.items():
        if node is None:
            entries.pop(name, None)
        else:
            entries[name] = node


class MemoryFile:
    __slots__ = ("_content", "_disk")

    def __init__(self, disk: "MemoryDisk", content: _Content) -> None:
        self._disk = disk
        self._content = content

    def size(self) -> int:
        self._disk.check_alive()
        return len(self._content.current)

    def read(self, position: int, size: int) -> bytes:
        self._disk.check_alive()
        data = bytes(self._content.current[position : position + size])
        self._disk.bytes_read += len(data)
        return data

    def read_cached(self, position: int, size: int) -> bytes | None:
        disk = self._disk
        disk.check_alive()
        return None if disk.cold_chance and disk.random.random() < disk.cold_chance else self.read(position, size)

    def write(self, data: bytes | bytearray | memoryview, position: int) -> None:
        disk, content = self._disk, self._content
        disk.begin_operation()
        if disk.capacity_bytes is not None:
            room = max(len(content.current) + max(disk.capacity_bytes - disk.used_bytes(), 0) - position, 0)
            if room < len(data):
                if room:
                    content.change(position, bytes(data[:room]))
                raise _error(errno.ENOSPC)
        content.change(position, bytes(data))

    def truncate(self, size: int) -> None:
        self._disk.begin_operation()
        self._content.change(size, None)

    def sync(self) -> None:
        self._disk.begin_operation()
        self._content.sync()


class _Lock:
    def __init__(self, held: dict[str, "_Lock"], path: str) -> None:
        self._held, self._path = held, path

    def release(self) -> None:
        if self._held.get(self._path) is self:
            del self._held[self._path]


class MemoryDisk:
    """One process's view of a device. Once it has crashed it is dead for good; `restart` gives the next one's."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.capacity_bytes: int | None = None  # When files hold this much, none can grow and none can be made.
        self.cold_chance = 0.0  # That a read is not in the page cache.
        self.is_crashed = False
        self.on_crash: Callable[[], None] = lambda: None
        self.operations = 0  # Calls that change or flush something.
        self.bytes_read = 0
        self._root = _Folder()
        self._locks: dict[str, _Lock] = {}
        self._planned_crash: tuple[int, bool] | None = None

    def crash(self, power_loss: bool) -> None:
        """From now on, every call to this object or to its files raises Crashed and changes nothing."""
        if not self.is_crashed:
            self.is_crashed = True
            if power_loss:
                self._root.lose_power(self.random, self.random.choice((1, 0.5, 0.2, 0.05)))
            self.on_crash()

    def crash_at(self, operation: int, power_loss: bool) -> None:
        """Crashes in place of the Nth operation from now, counting from 1."""
        self._planned_crash = (self.operations + operation, power_loss)

    def restart(self) -> "MemoryDisk":
        """The same device, for a new process. This one is killed if it still lives."""
        self.crash(power_loss=False)
        disk = MemoryDisk(self.random)
        disk._root, disk.capacity_bytes, disk.cold_chance = self._root, self.capacity_bytes, self.cold_chance
        return disk

    def used_bytes(self) -> int:
        return self._root.used_bytes()

    def check_alive(self) -> None:
        if self.is_crashed:
            raise Crashed

    def begin_operation(self) -> None:
        self.check_alive()
        self.operations += 1
        if self._planned_crash is not None and self._planned_crash[0] == self.operations:
            self.crash(self._planned_crash[1])
            raise Crashed

    def _find(self, path: str) -> _Content | _Folder | None:
        self.check_alive()
        node: _Content | _Folder | None = self._root
        for name in path.split("/"):
            if name:
                node = node.current.get(name) if isinstance(node, _Folder) else None
        return node

    def _folder(self, path: str) -> _Folder:
        if not isinstance(node := self._find(path), _Folder):
            raise _error(errno.ENOENT if node is None else errno.ENOTDIR, path)
        return node

    def _place(self, path: str) -> tuple[_Folder, str]:
        parent, _, name = path.rpartition("/")
        if len(name) > 255:
            raise _error(errno.ENAMETOOLONG, path)
        return self._folder(parent), name

    def _create(self, path: str, node: _Content | _Folder) -> None:
        folder, name = self._place(path)
        self.begin_operation()
        if self.capacity_bytes is not None and self.used_bytes() >= self.capacity_bytes:
            raise _error(errno.ENOSPC, path)
        folder.change({name: node})

    def open(self, path: str, *, create: bool = False) -> MemoryFile:
        node = self._find(path)
        if node is None and create:
            self._create(path, node := _Content())
        if not isinstance(node, _Content):
            raise _error(errno.ENOENT if node is None else errno.EISDIR, path)
        return MemoryFile(self, node)

    def file_size(self, path: str) -> int:
        return self.open(path).size()

    def space(self, path: str) -> tuple[int, int]:
        total_bytes = 2**40 if self.capacity_bytes is None else self.capacity_bytes
        return total_bytes, max(total_bytes - self.used_bytes(), 0)

    def list_folder(self, path: str) -> list[str]:
        return sorted(self._folder(path).current)

    def is_folder(self, path: str) -> bool:
        return isinstance(self._find(path), _Folder)

    def make_folder(self, path: str) -> None:
        if (node := self._find(path)) is None:
            self.make_folder(path.rpartition("/")[0])
            self._create(path, _Folder())
        elif not isinstance(node, _Folder):
            raise _error(errno.EEXIST, path)

    def sync_folder(self, path: str) -> None:
        folder = self._folder(path)
        self.begin_operation()
        folder.sync()

    def rename(self, path: str, new_path: str) -> None:
        """Within one folder only."""
        (folder, name), (new_folder, new_name) = self._place(path), self._place(new_path)
        if name not in folder.current:
            raise _error(errno.ENOENT, path)
        if new_folder is not folder:
            raise _error(errno.EXDEV, path)
        if isinstance(replaced := folder.current.get(new_name), _Folder) and replaced.current:
            raise _error(errno.ENOTEMPTY, new_path)
        self.begin_operation()
        folder.change({name: None} | {new_name: folder.current[name]})

    def remove(self, path: str) -> None:
        if isinstance(node := self._find(path), _Folder):
            raise _error(errno.EISDIR, path)
        if node is not None:
            self._unlink(path)

    def remove_tree(self, path: str) -> None:
        for name in self.list_folder(path):
            (self.remove_tree if self.is_folder(f"{path}/{name}") else self._unlink)(f"{path}/{name}")
        self._unlink(path)

    def _unlink(self, path: str) -> None:
        folder, name = self._place(path)
        self.begin_operation()
        folder.change({name: None})

    def try_lock(self, path: str) -> _Lock | None:
        self.open(path, create=True)
        if path in self._locks:
            return None
        lock = self._locks[path] = _Lock(self._locks, path)
        return lock
