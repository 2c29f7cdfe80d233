"""Sends a consumer's commits one at a time and in order. Those that wait meanwhile merge into one."""

import asyncio
import functools
import logging
from collections.abc import Callable, Mapping

from ottla.client.errors import ClientError, CommitFailed
from ottla.client.group_offsets import GroupOffsets
from ottla.client.records import GroupMetadata, Position, TopicPartition
from ottla.host.tasks import Tasks

logger = logging.getLogger("ottla.client")

Outcome = Callable[[ClientError | None], object]


class _Commit:
    def __init__(self) -> None:
        self.positions: dict[TopicPartition, Position] = {}
        self.outcomes: list[Outcome] = []
        self.is_unwatched = False  # Some of it has nobody to tell of a failure but the log.
        self.refusal: CommitFailed | None = None
        self.done = asyncio.Event()


class Commits:
    def __init__(self, group: GroupOffsets, group_id: str, tasks: Tasks) -> None:
        self._group = group
        self._tasks = tasks
        self.member = GroupMetadata(group_id)
        self.stored: dict[TopicPartition, Position] = {}  # By its commits that have succeeded.
        self._queue: list[_Commit] = []  # The one being sent, and the next.

    def submit(self, positions: Mapping[TopicPartition, Position], outcome: Outcome | None = None) -> None:
        if len(self._queue) < 2 or self._queue[-1].refusal:
            self._queue.append(_Commit())
            if len(self._queue) == 1:
                self._tasks.spawn(self._send_all())
        commit = self._queue[-1]
        commit.positions.update(positions)
        if outcome:
            commit.outcomes.append(outcome)
        else:
            commit.is_unwatched = True

    async def commit(self, positions: Mapping[TopicPartition, Position]) -> None:
        errors: list[ClientError | None] = []
        self.submit(positions, errors.append)
        await self.flush()
        if errors[0]:
            raise errors[0]

    async def flush(self) -> None:
        if self._queue:
            await self._queue[-1].done.wait()

    def refuse(self, refusal: CommitFailed) -> None:
        """What is not yet sent must never be: under the member's next generation it would be accepted."""
        for commit in self._queue:
            commit.refusal = refusal

    def give_up(self, error: ClientError) -> None:
        """Once the tasks have been cancelled."""
        while self._queue:
            self._settle(error)

    async def _send_all(self) -> None:
        while self._queue:
            commit = self._queue[0]
            try:
                if commit.positions:
                    await self._group.commit(commit.positions, functools.partial(self._member_for, commit))
            except ClientError as error:
                self._settle(error)
            else:
                self.stored |= commit.positions
                self._settle(None)

    def _member_for(self, commit: _Commit) -> GroupMetadata:
        if commit.refusal:
            raise commit.refusal
        return self.member

    def _settle(self, error: ClientError | None) -> None:
        commit = self._queue.pop(0)
        if error and commit.is_unwatched:
            logger.warning("A commit failed, so some records may be read again: %s", error)
        for outcome in commit.outcomes:
            outcome(error)
        commit.done.set()
