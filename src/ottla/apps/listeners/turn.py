"""Takes one record or batch through its handler: decoding, duplicates, retries in place, and the failures' letters."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from ottla.apps.dead_letters import RawRecord
from ottla.apps.listeners.arguments import Acknowledgement, Outbox, seal
from ottla.apps.listeners.duplicates import SeenKeys
from ottla.apps.listeners.outcome import ListenerFailed, Outcome, Store, Success
from ottla.apps.listeners.plan import Plan
from ottla.apps.listeners.routing import Routing, failure_line
from ottla.apps.listeners.signature import Undecodable
from ottla.apps.listeners.threads import Threads
from ottla.host import Clock


class Crew(NamedTuple):
    """What a listener's partitions share."""

    plan: Plan
    clock: Clock
    routing: Routing
    store: Store
    threads: Threads
    slots: asyncio.Semaphore  # One for each handler that may run at once.


class Abandoned(Exception):
    """The records are left to the partition's next owner."""


class _Entry(NamedTuple):
    record: RawRecord
    argument: Any
    digest: bytes | None  # Of its business key.


class Turn:
    """It starts with a slot, and lends that to others whenever it waits."""

    def __init__(self, crew: Crew, seen: SeenKeys | None, leaving: asyncio.Event) -> None:
        self._crew, self._seen, self._leaving = crew, seen, leaving
        self._has_slot = True

    def free_slot(self) -> None:
        if self._has_slot:
            self._has_slot = False
            self._crew.slots.release()

    async def run(self, records: list[RawRecord]) -> Outcome:
        routing, seen = self._crew.routing, self._seen
        outcome, entries = Outcome(records[-1]), []
        for record in records:
            if routing.is_foreign(record):
                continue
            try:
                entries.append(self._decoded(record))
            except Undecodable as fault:
                outcome.letters.append(await routing.dead_letter(record, fault.error, fault.is_key))
        if seen is None:
            await self._settle(entries, outcome)
            return outcome
        digests, released = [entry.digest for entry in entries if entry.digest], asyncio.Event()
        try:
            while rival := seen.claim(digests, released):
                await self._aside(rival.wait)
            await self._settle(entries, outcome)
        finally:
            seen.release(digests, released)
        return outcome

    def _decoded(self, record: RawRecord) -> _Entry:
        argument = self._crew.plan.signature.decode(record)
        try:
            return _Entry(record, argument, self._seen.digest(argument) if self._seen else None)
        except Exception as error:
            raise Undecodable(error, is_key=False) from None

    async def _settle(self, entries: list[_Entry], outcome: Outcome) -> None:
        """A batch that keeps failing is tried record by record, so that only those at fault become letters."""
        plan, routing = self._crew.plan, self._crew.routing
        if not (fresh := self._fresh(entries)) or (error := await self._call(fresh, outcome)) is None:
            return
        for delay_ms in plan.retries_ms:
            if isinstance(error, plan.never_retry):
                break
            routing.warn(f"{failure_line(fresh[0].record, error)}. It tries again in {delay_ms / 1000:g} s.")
            await self._aside(functools.partial(self._pause, delay_ms))
            if (error := await self._call(self._anew(fresh), outcome)) is None:
                return
        if len(entries) == 1:
            outcome.letters.append(await routing.after_failure(entries[0].record, error))
            return
        for entry in entries:
            if self._fresh([entry]) and (error := await self._call(self._anew([entry]), outcome)) is not None:
                outcome.letters.append(await routing.after_failure(entry.record, error))

    def _fresh(self, entries: list[_Entry]) -> list[_Entry]:
        """Without the duplicates."""
        if self._seen is None:
            return entries
        fresh = []
        batch: dict[bytes, int] = {}
        for entry in entries:
            if entry.digest is not None:
                if self._seen.repeats(entry.digest, entry.record.timestamp, batch):
                    continue
                batch[entry.digest] = entry.record.timestamp
            fresh.append(entry)
        return fresh

    def _anew(self, entries: list[_Entry]) -> list[_Entry]:
        """Decoded again, as the call that failed may have changed what it was given."""
        try:
            return [entry._replace(argument=self._crew.plan.signature.decode(entry.record)) for entry in entries]
        except Undecodable:
            return entries

    async def _call(self, entries: list[_Entry], outcome: Outcome) -> BaseException | None:
        """Adds a success to the outcome, or returns the handler's error."""
        signature = self._crew.plan.signature
        keywords: dict[str, Any] = {}
        outbox = verdict = None
        if signature.outbox:
            outbox = keywords[signature.outbox] = Outbox()
        if signature.acknowledgement:
            verdict = asyncio.get_running_loop().create_future()
            keywords[signature.acknowledgement] = Acknowledgement(verdict)
        argument = [entry.argument for entry in entries] if signature.batch else entries[0].argument
        error = await self._invoke(argument, keywords)
        outputs, size_bytes = seal(outbox) if outbox else ([], 0)
        if error is None:
            success = Success([entry.record for entry in entries], outputs, size_bytes, verdict)
            if seen := self._seen:
                success.notes = [seen.note(digest, record.timestamp) for record, _, digest in entries if digest]
            outcome.successes.append(success)
        return error

    async def _invoke(self, argument: Any, keywords: dict[str, Any]) -> BaseException | None:
        plan, error = self._crew.plan, None
        try:
            if plan.signature.is_async:
                result = plan.handler(argument, **keywords)
            else:
                result, error = await self._crew.threads.call(functools.partial(plan.handler, argument, **keywords))
            if result is not None and inspect.isawaitable(result):
                await result
        except (Exception, asyncio.CancelledError, SystemExit) as raised:
            error = raised
        # Whatever the handler has made of a cancellation, its work may be incomplete.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        if error is not None and not isinstance(error, Exception | asyncio.CancelledError):
            raise ListenerFailed(f"listener {plan.name} has raised {error!r}, which stops the app.") from error
        return error

    async def _aside(self, wait: Callable[[], Awaitable[object]]) -> None:
        self.free_slot()
        await wait()
        await self._crew.slots.acquire()
        self._has_slot = True

    async def _pause(self, delay_ms: int) -> None:
        """A drain does not wait for a retry."""
        try:
            async with self._crew.clock.timeout(delay_ms):
                await self._leaving.wait()
        except TimeoutError:
            return
        raise Abandoned
