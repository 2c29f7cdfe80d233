"""Dead letters with their errors, and sending them back."""

import asyncio
import contextlib

import msgspec

from ottla.apps.dead_letters import Origin
from ottla.client.errors import ClientError
from ottla.console.failures import Refusal, failure_of
from ottla.console.payloads import ShownRecord, shown
from ottla.console.views.records import LISTED_BYTES
from ottla.console.views.shapes import PAGE_SIZE, Change, Count, Index, Offset, Outcome, Query
from ottla.console.watch import Watch
from ottla.operations import dead_letters
from ottla.operations.dead_letters import Choice, Listed
from ottla.operations.quantities import counted

_SUFFIXES = ("-dlt", ".DLT")
_COUNTING_S = 2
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


async def letter_topics(watch: Watch, _: Query) -> LetterTopics:
    sampled = (await watch.look()).topics
    found, error = (
        {name: LetterTopic(name, one.records) for name, one in sampled.items() if name.endswith(_SUFFIXES)},
        None,
    )
    try:
        async with asyncio.timeout(_COUNTING_S):
            for one in await dead_letters.summarize(watch.admin, watch.options) if found else ():
                found[one.name] = LetterTopic(
                    one.name, one.waiting + one.redriven, one.waiting, one.redriven, one.newest_ms
                )
    except TimeoutError:
        error = "There are too many letters to count those that wait. Open a topic to see them."
    except ClientError as failed:
        error = failure_of(failed).message
    return LetterTopics(list(found.values()), error)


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


async def letters(watch: Watch, query: LettersQuery) -> Letters:
    topic, skipped = await dead_letters.find_topic(watch.admin, query.topic), (query.page - 1) * PAGE_SIZE
    choice = Choice(query.group, query.error, includes_redriven=query.redriven, limit=skipped + PAGE_SIZE + 1)
    found = []
    async with contextlib.aclosing(dead_letters.list_letters(watch.admin, watch.options, topic, choice)) as listed:
        async for one in listed:
            if (skipped := skipped - 1) < 0:
                found.append(_letter(one))
    return Letters(topic.name, found[:PAGE_SIZE], len(found) > PAGE_SIZE)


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
    done = await dead_letters.redrive(watch.admin, watch.options, topic, Choice(change.group, change.error, places))
    sent = f"Sent {counted(done.sent.total(), 'letter')} back to {', '.join(done.sent)}."
    stayed = f" {counted(done.unaddressed, 'letter')} with no origin stayed." if done.unaddressed else ""
    return Outcome((sent if done.sent else "No letter was sent.") + stayed)
