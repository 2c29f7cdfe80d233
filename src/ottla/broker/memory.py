"""The memory that all connections share: for requests that are arriving, and for responses that are not yet read.

A request that outgrows its connection's own small buffer is promised its whole size or waits for it, so requests that
have begun can always finish. A response exists before its size is known, so fetches shrink as that memory fills.
Either way, a client that sits on memory which others need loses its connection.
"""

import math
from typing import Protocol

from ottla.broker.settings import Settings
from ottla.host import Clock, Timer

# What a buffer grows by, unasked, for bytes that were on their way up through TLS when reading stopped.
_SPILL_BYTES = 96 * 1024
_SPILL_ROOM_BYTES = 32 << 20  # For all of them together.
_LEAST_FETCH_BYTES = 64 * 1024
# A client has stalled if in one `queued.max.stall.ms` it has moved less than this part of what it holds.
_LEAST_PROGRESS = 1 / 16
_UNREAD = "it does not read its responses (queued.max.response.bytes)"


class Holder(Protocol):
    @property
    def moved_bytes(self) -> int:
        """All that the client has sent and read."""

    def shrink(self) -> None: ...

    def wake(self) -> None:
        """Its request has been given room."""

    def expel(self, cause: str) -> None:
        """Ends the connection, and closes its share."""


class _Pool:
    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = math.inf if limit_bytes < 0 else limit_bytes
        self.held_bytes = 0
        self.shares: dict[Share, int] = {}  # The one that has held some for longest comes first.

    def set(self, share: "Share", size: int) -> None:
        self.held_bytes += size - self.shares.get(share, 0)
        if size:
            self.shares[share] = size
        else:
            self.shares.pop(share, None)

    def oldest_large_share(self, besides: "Share") -> "Share":
        """Of at least the others' average. A client that reads a file from us holds one piece, between two turns."""
        average_bytes = (self.held_bytes - self.shares[besides]) // (len(self.shares) - 1)
        return next(share for share, size in self.shares.items() if size >= average_bytes and share is not besides)

    def is_half_full(self, more_bytes: int = 0) -> bool:
        return 2 * (self.held_bytes + more_bytes) > self.limit_bytes


class Memory:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._clock, self._stall_ms = clock, settings.queued_max_stall_ms
        self.requests = _Pool(settings.queued_max_request_bytes)
        self.responses = _Pool(settings.queued_max_response_bytes)
        self.spill_limit_bytes = self.requests.limit_bytes + settings.socket_request_max_bytes + _SPILL_ROOM_BYTES
        self.waiting: dict[Share, int] = {}  # With the size of the request that each has begun.
        self._max_fetch_bytes = settings.fetch_max_bytes
        self.fetch_bytes = 0  # The most that a fetch may ask for now.
        self._moved_before: dict[Share, int] = {}  # As of the last review.
        self._timer: Timer | None = None
        self.note_responses()

    @property
    def is_short(self) -> bool:
        """Whether buffers have to stay as small as their requests allow."""
        return bool(self.waiting) or self.requests.is_half_full()

    def note_responses(self) -> None:
        free_bytes = self.responses.limit_bytes - self.responses.held_bytes
        self.fetch_bytes = int(min(self._max_fetch_bytes, max(free_bytes / 2, _LEAST_FETCH_BYTES)))
        if self.responses.is_half_full():
            self.watch()

    def has_room_for(self, share: "Share", size: int) -> bool:
        """One request may pass the limit if no other could ever make room for it."""
        pool = self.requests
        if pool.held_bytes - pool.shares.get(share, 0) + size <= pool.limit_bytes:
            return True
        return all(other is share or other in self.waiting for other in pool.shares)

    def reclaim(self) -> None:
        """Takes back the buffers that are kept for requests to come."""
        for share in list(self.requests.shares):
            share.holder.shrink()

    def admit_waiting(self) -> None:
        """The smallest first, so that huge requests cannot hold up ordinary ones."""
        while self.waiting:
            share = min(self.waiting, key=self.waiting.__getitem__)
            if not self.has_room_for(share, self.waiting[share]):
                return
            self.requests.set(share, self.waiting.pop(share))
            self._moved_before.pop(share, None)
            share.holder.wake()

    def watch(self) -> None:
        if self._timer is None:
            holding = self.requests.shares | self.responses.shares
            self._moved_before = {share: share.holder.moved_bytes for share in holding if share not in self.waiting}
            self._timer = self._clock.call_later(self._stall_ms, self._review)

    def _review(self) -> None:
        self.reclaim()
        self.admit_waiting()
        for share in self._stalled(self.requests):
            if self.waiting and share not in self.waiting:
                share.holder.expel("it is slow to send a request, and others wait (queued.max.request.bytes)")
        for share in self._stalled(self.responses):
            if self.responses.is_half_full():
                share.holder.expel(_UNREAD)
        self._timer, self._moved_before = None, {}
        if self.waiting or self.responses.is_half_full():
            self.watch()

    def _stalled(self, pool: _Pool) -> list["Share"]:
        """The one that holds most comes first."""
        stalled = (
            share
            for share, before in self._moved_before.items()
            if share in pool.shares and share.holder.moved_bytes - before < pool.shares[share] * _LEAST_PROGRESS
        )
        return sorted(stalled, key=pool.shares.__getitem__, reverse=True)

    def close(self) -> None:
        self.waiting.clear()
        if self._timer is not None:
            self._timer.cancel()


class Share:
    """One connection's part. It is the ration of that connection's `FrameBuffer`."""

    __slots__ = ("_is_closed", "_memory", "holder")

    def __init__(self, memory: Memory, holder: Holder) -> None:
        self._memory, self.holder, self._is_closed = memory, holder, False

    def reserve(self, size: int) -> bool:
        """For a request of this size. If False, the holder reads no more until it is woken."""
        memory, pool = self._memory, self._memory.requests
        if size <= pool.shares.get(self, 0):
            return True
        if not memory.waiting:
            if not memory.has_room_for(self, size):
                memory.reclaim()
            if memory.has_room_for(self, size):
                pool.set(self, size)
                return True
        memory.waiting[self] = size
        memory.admit_waiting()
        if memory.waiting:
            memory.watch()
        return self not in memory.waiting

    def grant(self, size: int, wished: int, is_full: bool) -> int:
        memory, pool = self._memory, self._memory.requests
        if self._is_closed:
            return wished
        if (promised := pool.shares.get(self, 0)) > size:
            return min(wished, promised)
        if memory.waiting or pool.is_half_full(wished - promised):
            if not is_full:
                return size
            wished = min(wished, size + _SPILL_BYTES)
            if wished >= memory.waiting.get(self, math.inf):
                del memory.waiting[self]
                self.holder.wake()
            if pool.held_bytes > memory.spill_limit_bytes:
                self.holder.expel("there is no room for its request (queued.max.request.bytes)")
                return wished
        pool.set(self, wished)
        return wished

    def release(self) -> None:
        self._memory.requests.set(self, 0)
        self._memory.admit_waiting()

    def note_unsent(self, size: int) -> None:
        """Past the limit, others make way."""
        memory, pool = self._memory, self._memory.responses
        if not self._is_closed:
            pool.set(self, size)
            while size and pool.held_bytes > pool.limit_bytes and len(pool.shares) > 1:
                pool.oldest_large_share(besides=self).holder.expel(_UNREAD)
            memory.note_responses()

    def close(self) -> None:
        self.note_unsent(0)
        self._is_closed = True
        self._memory.waiting.pop(self, None)
        self.release()
