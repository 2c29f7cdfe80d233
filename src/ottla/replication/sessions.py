# cython: boundscheck=True, wraparound=True, nonecheck=True
"""Fetch sessions (KIP-227): the broker remembers what a client fetches, so a fetch costs only what has changed.

A fetch without a session gets one that lasts for that request, so there is a single way to serve a fetch.
"""

from collections import OrderedDict
from collections.abc import Callable

from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest
from ottla.replication.context import Context
from ottla.replication.leadership import Contact, Leadership
from ottla.replication.partition import Partition, Watchers

NO_SESSION = 0
OPENING_EPOCH, CLOSING_EPOCH = 0, -1
FIRST_VERSION_WITH_TOPIC_IDS = 13

_MAX_ENTRIES = 500_000  # In all sessions together.
_STALE_MS = 120_000  # A session that is unused for this long gives way to a new one.


def next_epoch(epoch: int) -> int:
    return 1 if epoch == 2**31 - 1 else epoch + 1


class Entry:
    """One partition of a session."""

    def __init__(self, session: "Session", topic: str | bytes, wanted: FetchPartition) -> None:
        self._session = session
        self._watchers: Watchers | None = None
        self.topic = topic
        self.wanted = wanted
        self.partition: Partition | None = None
        self.leadership: Leadership | None = None  # Under which what it asks was last found in order.
        self.sent: tuple[int, int, int] | None = None  # The log start, stable offset and high watermark last told.

    def __call__(self) -> None:
        session = self._session
        session.unsettled[self] = None
        if session.wake is not None:
            session.wake()

    def watch(self) -> None:
        if (partition := self.partition) is not None:
            self._watchers = partition.append_watchers if self._session.is_follower else partition.commit_watchers
            self._watchers[self] = None

    def unwatch(self) -> None:
        if self._watchers is not None:
            self._watchers.pop(self, None)


class Session:
    def __init__(self, request: FetchRequest, by_id: bool) -> None:
        replica = request.replica_state
        self.replica_id = replica.replica_id if replica else request.replica_id
        self.replica_epoch = replica.replica_epoch if replica else -1
        self.is_follower = self.replica_id >= 0
        self.by_id = by_id
        self.id = NO_SESSION
        self.epoch = 1  # What the next request must carry.
        self.contact = Contact()
        self.entries: dict[tuple[str | bytes, int], Entry] = {}
        self.unsettled: dict[Entry, None] = {}  # Those that may have news. The others watch their partitions.
        self.wake: Callable[[], None] | None = None  # The parked fetch's.

    def take(self, request: FetchRequest) -> None:
        """As in Kafka, a partition's last mention counts."""
        for topic in request.topics:
            name = topic.topic_id if self.by_id else topic.topic
            for wanted in topic.partitions:
                if (entry := self.entries.get((name, wanted.partition))) is None:
                    entry = self.entries[name, wanted.partition] = Entry(self, name, wanted)
                entry.wanted, entry.leadership = wanted, None
                if self.is_follower:  # It takes no marks from an answer that says to truncate, or is of an old epoch.
                    entry.sent = None
                self.unsettled[entry] = None
        for gone in request.forgotten_topics_data if request.session_epoch > 0 else ():
            for index in gone.partitions:
                if (entry := self.entries.pop((gone.topic_id if self.by_id else gone.topic, index), None)) is not None:
                    entry.unwatch()
                    self.unsettled.pop(entry, None)
                    if entry.partition is not None and entry.partition.leadership is not None:
                        entry.partition.leadership.note_departure(self.replica_id, self.contact)

    def close(self) -> None:
        self.id, self.wake = NO_SESSION, None
        for entry in self.entries.values():
            entry.unwatch()
        self.entries.clear()


class Sessions:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._open: OrderedDict[int, Session] = OrderedDict()  # The one unused longest comes first.
        self._entry_count = 0

    def for_request(self, request: FetchRequest, version: int) -> Session:
        """Raises a Refusal if the request continues a session that it cannot. The client then starts another."""
        by_id, now_ms = version >= FIRST_VERSION_WITH_TOPIC_IDS, self._context.clock.monotonic_ms()
        if request.session_epoch in (OPENING_EPOCH, CLOSING_EPOCH):
            self._close(request.session_id)
            session = Session(request, by_id)
            session.take(request)
            if request.session_epoch == OPENING_EPOCH and self._make_room(session, now_ms):
                while session.id == NO_SESSION or session.id in self._open:
                    session.id = self._context.host.random.getrandbits(31)
                self._open[session.id] = session
                self._entry_count += len(session.entries)
        else:
            session = self._continue(request, by_id)
        session.contact.last_fetch_ms = now_ms
        return session

    def _continue(self, request: FetchRequest, by_id: bool) -> Session:
        if (session := self._open.get(request.session_id)) is None:
            raise Refusal(ErrorCode.FETCH_SESSION_ID_NOT_FOUND, "There is no such fetch session.")
        if request.session_epoch != session.epoch:
            raise Refusal(ErrorCode.INVALID_FETCH_SESSION_EPOCH, f"The session is at epoch {session.epoch}.")
        if by_id != session.by_id:
            raise Refusal(ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR, "A session has topic names or ids, not both.")
        self._open.move_to_end(session.id)
        session.epoch = next_epoch(session.epoch)
        self._entry_count -= len(session.entries)
        session.take(request)
        self._entry_count += len(session.entries)
        if self._entry_count > _MAX_ENTRIES and not session.is_follower:
            self._close(session.id)
            raise Refusal(ErrorCode.FETCH_SESSION_ID_NOT_FOUND, "The session has grown too large to keep.")
        return session

    def _make_room(self, session: Session, now_ms: float) -> bool:
        """A follower's session may displace one that is in use."""
        slots = self._context.config.max_fetch_sessions
        while self._open:
            oldest = next(iter(self._open.values()))
            is_needed = session.is_follower and len(self._open) >= slots
            if not is_needed and now_ms - oldest.contact.last_fetch_ms < _STALE_MS:
                break
            self._close(oldest.id)
        return (
            bool(session.entries)
            and len(self._open) < slots
            and self._entry_count + len(session.entries) <= _MAX_ENTRIES
        )

    def _close(self, session_id: int) -> None:
        if (session := self._open.pop(session_id, None)) is not None:
            self._entry_count -= len(session.entries)
            session.close()
