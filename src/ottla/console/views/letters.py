"""Dead letters with their errors, and sending them back."""

import asyncio
import contextlib
from collections import deque

import msgspec

from ottla.apps.dead_letters import Origin
from ottla.client.admin.descriptions import TopicDescription
from ottla.client.errors import ClientError
from ottla.console.failures import Refusal, failure_of
from ottla.console.patience import patience
from ottla.console.payloads import ShownRecord, shown
from ottla.console.views.records import LISTED_BYTES
from ottla.console.views.shapes import PAGE_SIZE, Change, Count, Index, Offset, Outcome, Query
from ottla.console.watch import Watch
from ottla.operations import dead_letters
from ottla.operations.dead_letters import SUFFIXES, Choice, DeadLetterTopic, Listed
from ottla.operations.quantities import counted
from ottla.operations.redrive_marks import MARKS_TOPIC

_COUNTING_S, _FEW_LETTERS = 2, 10_000
_TRACE_CHARACTERS = 16 << 10


class LetterTopic(msgspec.Struct, frozen=True):
    """The counts are None if there were too many letters to read them all in a moment."""

    name: str
    records: int | None
    waiting: int | None = None
    redriven: int | None = None
    newest_ms: int | None = None


class LetterTopics(msgspec.Struct, frozen=True):
    topics: list[LetterTopic]
    error: str | None  # Why the counts are missing.
    as_of_ms: int | None = None


async def letter_topics(watch: Watch, _: Query) -> LetterTopics:
    sampled = (await watch.look()).topics
    found = {name: LetterTopic(name, one.records) for name, one in sampled.items() if name.endswith(SUFFIXES)}
    if not found:
        return LetterTopics([], None)
    try:
        counts, as_of_ms = await watch.readings.get(
            watch.admin, "letters", [*found, MARKS_TOPIC], lambda: _count(watch)
        )
    except ClientError as failed:
        return LetterTopics(list(found.values()), failure_of(failed).message)
    if counts is None:
        error = "There are too many letters to count those that wait. Open a topic to see them."
        return LetterTopics(list(found.values()), error)
    for one in counts:
        found[one.name] = LetterTopic(one.name, one.waiting + one.redriven, one.waiting, one.redriven, one.newest_ms)
    return LetterTopics(list(found.values()), None, as_of_ms)


async def _count(watch: Watch) -> list[DeadLetterTopic] | None:
    """A few letters are waited for, since their count would be given up for as long as no other arrives."""
    sampled = (await watch.look()).topics
    letters = sum(one.records or 0 for name, one in sampled.items() if name.endswith(SUFFIXES))
    try:
        async with asyncio.timeout(_COUNTING_S if letters > _FEW_LETTERS else None):
            return await dead_letters.summarize(watch.admin, watch.options)
    except TimeoutError:
        return None


class LettersQuery(Query, frozen=True):
    topic: str
    group: str | None = None
    error: str | None = None
    redriven: bool = False
    page: Count = 1


class Letter(msgspec.Struct, frozen=True):
    record: ShownRecord
    origin: Origin
    group_id: str | None
    exception: str | None
    cause: str | None
    message: str | None
    stack_trace: str | None
    is_redriven: bool


class Letters(msgspec.Struct, frozen=True):
    topic: str
    letters: list[Letter]
    has_more: bool
    as_of_ms: int | None


async def letters(watch: Watch, query: LettersQuery) -> Letters:
    topic = await dead_letters.find_topic(watch.admin, query.topic)
    found, as_of_ms = await watch.readings.get(
        watch.admin, query, [topic.name, MARKS_TOPIC], lambda: _page(watch, topic, query)
    )
    in_order = sorted(found[:PAGE_SIZE], key=lambda one: one.record.timestamp)
    return Letters(topic.name, in_order, len(found) > PAGE_SIZE, as_of_ms)


async def _page(watch: Watch, topic: TopicDescription, query: LettersQuery) -> list[Letter]:
    """With the first letter of the next."""
    found, skipped = [], (query.page - 1) * PAGE_SIZE
    choice = Choice(query.group, query.error, includes_redriven=query.redriven, limit=skipped + PAGE_SIZE + 1)
    async with contextlib.aclosing(dead_letters.list_letters(watch.admin, watch.options, topic, choice)) as listed:
        async for one in listed:
            if (skipped := skipped - 1) < 0:
                found.append(_letter(one))
    return found


def _letter(listed: Listed) -> Letter:
    one = listed.letter
    texts = (one.group_id, one.exception, one.cause, one.message, one.stack_trace)
    group_id, exception, cause, message, trace = (text and text[:_TRACE_CHARACTERS] for text in texts)
    record = shown(one.record, LISTED_BYTES)
    own = [header for header in record.headers if not header[0].startswith("kafka_dlt-")]
    record = msgspec.structs.replace(
        record, headers=own, header_count=record.header_count - len(record.headers) + len(own)
    )
    return Letter(record, one.origin, group_id, exception, cause, message, trace, listed.is_redriven)


class Redrive(Change, frozen=True):
    topic: str
    group: str | None = None
    error: str | None = None
    partition: Index | None = None  # With the offset, for one letter.
    offset: Offset | None = None


async def redrive(watch: Watch, change: Redrive) -> Outcome:
    if (change.partition is None) != (change.offset is None):
        raise Refusal("One letter is named by its partition and its offset. Give both, or neither for all.")
    places = frozenset([] if change.partition is None else [(change.partition, change.offset or 0)])
    topic = await dead_letters.find_topic(watch.admin, change.topic)
    choice, reports = Choice(change.group, change.error, places), deque[dead_letters.Redrive](maxlen=1)
    async with patience(lambda: [one.sent.total() for one in reports], "Redrive again: no letter is sent twice."):
        done = await dead_letters.redrive(watch.admin, watch.options, topic, choice, on_progress=reports.append)
    sent = f"Sent {counted(done.sent.total(), 'letter')} back to {', '.join(done.sent)}."
    stayed = f" {counted(done.unaddressed, 'letter')} with no origin stayed." if done.unaddressed else ""
    return Outcome((sent if done.sent else "No letter was sent.") + stayed)
