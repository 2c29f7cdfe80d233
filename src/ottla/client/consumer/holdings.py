"""The partitions that a consumer holds. They change hands only inside the caller's poll, between its records."""

import asyncio
import functools
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from ottla.client.bridge import in_caller
from ottla.client.cluster import Cluster
from ottla.client.consumer.commits import Commits
from ottla.client.consumer.config import Callbacks, ConsumerConfig, RebalanceCallback
from ottla.client.consumer.cursor import Cursor
from ottla.client.consumer.parcel import NOWHERE
from ottla.client.errors import ClientError, CommitFailed, InvalidUse
from ottla.client.records import Position, TopicPartition


class _Change(NamedTuple):
    kind: Literal["assigned", "revoked", "lost"]
    partitions: list[TopicPartition]
    served: asyncio.Event
    error: ClientError | None = None  # For the poll to raise.


class Holdings:
    def __init__(
        self, cluster: Cluster, config: ConsumerConfig, commits: Commits | None, on_change: Callable[[], object]
    ) -> None:
        self._cluster = cluster
        self._config = config
        self._commits = commits
        self._on_change = on_change
        self.cursors: Mapping[TopicPartition, Cursor] = {}  # Replaced and never changed, as other threads read it.
        self.callbacks = Callbacks()
        self.commits_by_itself = config.enable_auto_commit
        self.loss: CommitFailed | None = None  # From the moment of a loss until the caller has been told.
        self.is_serving = False
        self._change: _Change | None = None
        self._calls: deque[Callable[[], object]] = deque()

    @property
    def needs_caller(self) -> bool:
        return self._change is not None or bool(self._calls)

    def cursor(self, partition: TopicPartition) -> Cursor:
        if (cursor := self.cursors.get(partition)) is None:
            raise InvalidUse(
                f"{partition} is not assigned to this consumer. Pass it to assign(), or wait for on_assigned."
            )
        return cursor

    def positions(self) -> dict[TopicPartition, Position]:
        return {place: at for place, cursor in self.cursors.items() if (at := cursor.position) is not NOWHERE}

    def seek(self, positions: Mapping[TopicPartition, Position]) -> None:
        self._replace({**self.cursors, **{place: self.cursor(place).moved_to(at) for place, at in positions.items()}})

    def add(self, partitions: Iterable[TopicPartition]) -> None:
        new = {place: Cursor(place, self._config) for place in partitions if place not in self.cursors}
        if self._commits:
            self._commits.stored = {place: at for place, at in self._commits.stored.items() if place in self.cursors}
        self._replace({**self.cursors, **new})

    def drop(self, partitions: Iterable[TopicPartition], *, commits: bool) -> None:
        leaving = set(partitions)
        if commits:
            self._commit({place: at for place, at in self.positions().items() if place in leaving})
        self._replace({place: cursor for place, cursor in self.cursors.items() if place not in leaving})

    def admit_commit(self, positions: Mapping[TopicPartition, Position], *, is_subscribed: bool) -> None:
        """Raises unless the caller may commit these. If it may, the records before them count as finished."""
        if self.loss:
            raise self.loss.with_traceback(None)
        for place, position in positions.items():
            if (cursor := self.cursors.get(place)) is None:
                if is_subscribed:
                    raise CommitFailed(f"{place} is not assigned to this member. Commit in on_revoked at the latest.")
            elif position.offset > (furthest := max(cursor.position.offset, cursor.furthest_offset)) >= 0:
                raise InvalidUse(
                    f"offset {position.offset} of {place} is past {furthest}, up to which records were handed out. "
                    "To skip those in between, seek there first."
                )
        for place in positions.keys() & self.cursors.keys():
            self.cursors[place].finish_before(positions[place].offset)

    def commit_finished(self, *, repeats: bool) -> None:
        """Only outside a group's membership do offsets expire unless they are repeated."""
        stored = self._commits.stored if self._commits and not repeats else {}
        finished = {place: cursor.finished_position for place, cursor in self.cursors.items()}
        self._commit({place: at for place, at in finished.items() if at != stored.get(place)})

    def call_soon(self, callback: Callable[..., object], *arguments: object) -> None:
        """Has the caller's next poll, commit or close make this call."""
        self._calls.append(functools.partial(callback, *arguments))
        self._on_change()

    async def grant(self, partitions: Iterable[TopicPartition]) -> None:
        """For the membership's task, like the next two. Each returns once the caller has been told."""
        if partitions := sorted(partitions):
            await self._post(_Change("assigned", partitions, asyncio.Event())).wait()

    async def revoke(self, partitions: Iterable[TopicPartition]) -> None:
        if partitions := sorted(partitions):
            await self._post(_Change("revoked", partitions, asyncio.Event())).wait()
            if self._commits:
                await self._commits.flush()

    def lose(self, cause: ClientError, *, raises: bool) -> asyncio.Event:
        """The cursors stay until the caller is told, so that a transaction offers their offsets, and is refused."""
        self.loss = CommitFailed(f"this consumer has lost its partitions: {cause}")
        if self._commits:
            self._commits.refuse(self.loss)
        return self._post(_Change("lost", [], asyncio.Event(), cause if raises else None))

    async def serve(self) -> None:
        """Runs what waits for the caller. A change whose callback is cancelled or interrupted is served again."""
        await self.run_calls()
        if (change := self._change) is None or self.is_serving:
            return
        try:
            await self._apply(change)
        except Exception:
            self._finish(change)
            raise
        self._finish(change)
        if change.error:
            raise change.error.with_traceback(None)

    async def run_calls(self) -> None:
        while self._calls:
            await in_caller(self._calls.popleft())

    async def release(self) -> None:
        """Gives up everything, as the consumer leaves. The membership's task waits in vain from here on."""
        if self.is_serving:  # A callback is closing the consumer, and may not have finished its work.
            self.drop(self.cursors, commits=False)
        else:
            await self._apply(_Change("lost" if self.loss else "revoked", sorted(self.cursors), asyncio.Event()))

    def forget(self) -> None:
        """Once the membership's task has ended."""
        self._change, self.loss, self.callbacks = None, None, Callbacks()
        self.drop(self.cursors, commits=False)

    async def _apply(self, change: _Change) -> None:
        if change.kind == "assigned":
            self.add(change.partitions)
            await self._call(self.callbacks.on_assigned, change.partitions)
            return
        is_lost = change.kind == "lost"
        partitions = sorted(self.cursors) if is_lost else change.partitions
        try:
            await self._call(self.callbacks.on_lost if is_lost else self.callbacks.on_revoked, partitions)
        except Exception:  # It may have failed to store what it was handed.
            self.drop(partitions, commits=False)
            raise
        self.drop(partitions, commits=not is_lost)

    async def _call(self, callback: RebalanceCallback | None, partitions: list[TopicPartition]) -> None:
        if callback and partitions:
            self.is_serving = True
            try:
                await in_caller(callback, list(partitions))
            finally:
                self.is_serving = False

    def _post(self, change: _Change) -> asyncio.Event:
        """Only a loss can find another change waiting, and overtakes it."""
        self._change = change
        self._on_change()
        return change.served

    def _finish(self, change: _Change) -> None:
        if self._change is change:
            self._change, self.loss = None, None
        change.served.set()

    def _commit(self, positions: Mapping[TopicPartition, Position]) -> None:
        """Without the topics that have been deleted, which would hold up the rest."""
        listed = self._cluster.metadata.listed
        positions = {place: at for place, at in positions.items() if at is not NOWHERE and place.topic in listed}
        if positions and self._commits and self.commits_by_itself and not self.loss:
            self._commits.submit(positions)

    def _replace(self, cursors: Mapping[TopicPartition, Cursor]) -> None:
        self.cursors = cursors
        self._on_change()
