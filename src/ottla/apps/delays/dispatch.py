"""Sends one partition's due entries to their topic, and those that cannot go there to the dead-letter topic."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ottla.apps.dead_letters import RawRecord, send_dead_letter
from ottla.apps.delays import rules, state
from ottla.apps.delays.journal import Journal, Writer
from ottla.apps.delays.rules import Source, Undeliverable
from ottla.apps.delays.setback import Setback
from ottla.apps.delays.state import Entry, Write
from ottla.apps.delays.timetable import Filed, Lane
from ottla.apps.delays.topics import create_dead_letter_topic
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.cluster import Cluster
from ottla.client.config import ClientConfig
from ottla.client.errors import (
    BrokerError,
    ClientError,
    NotDelivered,
    TimedOut,
    TransactionAborted,
    broker_error,
    has_code,
)
from ottla.client.options import resolve
from ottla.client.records import TopicPartition
from ottla.host import Host
from ottla.protocol.errors import ErrorCode

logger = logging.getLogger("ottla.apps")

_MAX_RECORDS = 2000
_MAX_BYTES = 4 << 20
_METADATA_AGE_MS = 1000
# The topic would refuse the same record again. It takes others.
_REJECTIONS = (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE, ErrorCode.INVALID_RECORD)


class Dispatcher:
    """A topic that is missing or failing keeps its entries pending, in their order.

    Those for a partition without a leader are set aside, so that the other partitions' can pass them.
    """

    def __init__(
        self,
        options: Mapping[str, Any],
        host: Host,
        admin: AsyncAdmin,
        journal: Journal,
        source: Source,
        partition: int,
        creates_target: bool,
    ) -> None:
        self._admin, self._journal, self._source, self._partition = admin, journal, source, partition
        self._timetable = journal.timetable
        config = resolve(ClientConfig, None, {**options, "metadata_max_age_ms": _METADATA_AGE_MS})
        self._lookout = Cluster(host, config, creates_topics=creates_target)
        self._lookout.use_topic(source.target)
        self._max_records = _MAX_RECORDS  # It halves until a record that the topic rejects stands alone.
        self.delivery = Setback(host.clock, f"deliver to topic {source.target!r}")
        self.burial = Setback(host.clock, f"dead-letter the records of {source.name}")
        self._leaderless: set[int] = set()  # The partitions whose due entries are set aside.
        self._election = Setback(host.clock, f"deliver to every partition of topic {source.target!r}")
        self._timetable.bring_back()

    def retry_now(self) -> None:
        self.delivery.retry_now()
        self.burial.retry_now()
        if self._leaderless:
            self._lookout.doubt_metadata()

    def close(self) -> None:
        self._lookout.close()

    def first_due_ms(self) -> float:
        return min(map(self._timetable.first_due_ms, (Lane.PLAIN, Lane.CANCELLABLE)))

    def has_dead_letters(self) -> bool:
        return self._timetable.first_due_ms(Lane.DEAD) < math.inf

    async def deliver(self, until_ms: dict[Lane, int]) -> bool:
        """One transaction's worth. Returns whether more may be due by these times."""
        if self.delivery.wait_ms:
            return False
        try:
            await self._look_for_leaders()
            if not (due := self._timetable.due(until_ms, self._max_records, _MAX_BYTES)):
                return False
            placed, condemned = await self._place(due)
        except ClientError as error:
            self._lookout.doubt_metadata()
            self.delivery.note(error)
            return False
        if aside := {number for number, (_, partition) in placed.items() if partition in self._leaderless}:
            self._timetable.set_aside(aside)
            if not (due := [one for one in due if one.number not in aside]):
                return True

        async def send(writer: Writer) -> None:
            for entry, partition in (placed[one.number] for one in due if one.number in placed):
                headers = rules.own_headers(entry) or None
                await writer.send(self._source.target, entry.value, key=entry.key, partition=partition, headers=headers)

        try:
            await self._journal.commit([(key := state.key_of(one.number), condemned.get(key)) for one in due], send)
        except (TransactionAborted, NotDelivered) as error:
            self._lookout.doubt_metadata()
            await self._take_failure(error, due)
            return True
        self.delivery.clear()
        self._max_records = min(2 * self._max_records, _MAX_RECORDS)
        return self._timetable.due(until_ms, 1) != []

    async def _look_for_leaders(self) -> None:
        if self._leaderless:
            await self._lookout.refresh()
            count = self._lookout.metadata.partition_count(self._source.target)  # It may have been made anew.
            if any(partition >= count or self._has_leader(partition) for partition in self._leaderless):
                self._leaderless.clear()
                self._election.clear()
                self._timetable.bring_back()

    def _has_leader(self, partition: int) -> bool:
        try:
            self._lookout.metadata.leader(TopicPartition(self._source.target, partition))
        except BrokerError as error:
            self._election.note(error)
            return False
        return True

    async def _place(self, due: list[Filed]) -> tuple[dict[int, tuple[Entry, int | None]], dict[bytes, bytes | None]]:
        """By number, the entries to send with their partitions; and the writes that make dead letters of the others."""
        target, metadata = self._source.target, self._lookout.metadata
        is_fresh = self._lookout.needs_refresh
        await self._lookout.refresh()
        count, placed, condemned = metadata.partition_count(target), {}, []
        for one in due:
            try:
                placed[one.number] = (entry := one.entry, rules.target_partition(entry, self._partition, count))
            except Undeliverable as error:
                condemned.append(_condemned(one, str(error)))
        wanted = {partition for _, partition in placed.values() if partition is not None} - self._leaderless
        leaderless = {one for one in wanted if not self._has_leader(one)}  # A transaction would stay open for them.
        if (condemned or leaderless) and not is_fresh:  # The topic may have grown, or had an election.
            self._lookout.doubt_metadata()
            return await self._place(due)
        self._leaderless |= leaderless
        return placed, dict(condemned)

    async def _take_failure(self, error: ClientError, due: list[Filed]) -> None:
        if not has_code(error, _REJECTIONS):
            self.delivery.note(error)
        elif len(due) > 1:
            self._max_records = len(due) // 2
        else:
            await self._journal.commit([_condemned(due[0], f"the topic does not take it: {broker_error(error)}")])

    async def bury(self) -> None:
        """One transaction's worth of dead letters."""
        if self.burial.wait_ms or not (dead := self._timetable.due({Lane.DEAD: 0}, _MAX_RECORDS // 10, _MAX_BYTES)):
            return
        name, entries = self._source.name, [one.entry for one in dead]

        async def send(writer: Writer) -> None:
            for one in entries:
                place = (name, self._partition, one.offset, -1)
                record = RawRecord(*place, one.timestamp, one.key, one.value, one.headers)
                await send_dead_letter(writer, record, Undeliverable(one.problem))

        try:
            await create_dead_letter_topic(self._admin, self._source)
        except ClientError as error:
            self.burial.note(error)
            return
        try:
            await self._journal.commit([(state.key_of(one.number), None) for one in dead], send)
        except (TransactionAborted, NotDelivered, TimedOut) as error:
            self.burial.note(error)
            return
        self.burial.clear()
        first = f"offset {entries[0].offset} of {name}-{self._partition}"
        logger.warning("dead-lettered %d of the delayed records, from %s: %s", len(dead), first, entries[0].problem)


def _condemned(filed: Filed, problem: str) -> Write:
    return state.key_of(filed.number), state.encode(replace(filed.entry, due_ms=0, delay_id=None, problem=problem))
