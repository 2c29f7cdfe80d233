"""Lists dead letters, and sends them back to where they came from, each once.

`options` are the keywords with which a client reaches the admin's cluster.
"""

import contextlib
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any

import msgspec

from ottla.apps import dead_letters
from ottla.apps.dead_letters import DeadLetter, read_dead_letter
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import TopicDescription
from ottla.client.errors import ProducerFenced
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.operations.errors import OperationError
from ottla.operations.reading import locate, open_reader, read_stretches
from ottla.operations.redrive_marks import MARKS_TOPIC, Marks, create_marks_topic

SUFFIXES = (dead_letters.SUFFIX, ".DLT")  # The second is that of older versions of Spring.

_RETRY_HEADERS = (dead_letters.ATTEMPTS, dead_letters.DUE, dead_letters.FIRST_TIMESTAMP)
_TRANSACTION_LETTERS = 2000
_TRANSACTION_BYTES = 8 << 20


class Choice(msgspec.Struct, frozen=True):
    """Some of a topic's letters. By default, all that have not been redriven."""

    group_id: str | None = None
    error: str | None = None  # A part of the exception's class, its cause's or its message, in any case.
    places: frozenset[tuple[int, int]] = frozenset()  # Partitions and offsets in the dead-letter topic.
    includes_redriven: bool = False
    limit: int | None = None

    def admits(self, letter: DeadLetter) -> bool:
        texts = (letter.exception, letter.cause, letter.message)
        return (
            self.group_id in (None, letter.group_id)
            and (not self.places or (letter.record.partition, letter.record.offset) in self.places)
            and (self.error is None or any(self.error.casefold() in text.casefold() for text in texts if text))
        )


class Listed(msgspec.Struct, frozen=True):
    letter: DeadLetter
    is_redriven: bool


class DeadLetterTopic(msgspec.Struct, frozen=True):
    name: str
    waiting: int
    redriven: int
    newest_ms: int | None


class Redrive(msgspec.Struct):
    sent: Counter[str] = msgspec.field(default_factory=Counter)  # By topic.
    unaddressed: int = 0  # Letters that do not say where they came from. They stay.


async def find_topic(admin: AsyncAdmin, name: str) -> TopicDescription:
    """By its own name, or that of the topic whose dead letters it has."""
    names = [] if name.endswith(SUFFIXES) else [name + suffix for suffix in SUFFIXES]
    existing = set(await admin.list_topics())
    chosen = next((candidate for candidate in names if candidate in existing), name)
    return (await admin.describe_topics([chosen]))[chosen]


async def summarize(admin: AsyncAdmin, options: Mapping[str, Any]) -> list[DeadLetterTopic]:
    """Each topic that is named like a dead-letter topic. It reads them all."""
    summaries = []
    for name, topic in sorted((await admin.describe_topics()).items()):
        if name.endswith(SUFFIXES):
            counts, newest_ms = [0, 0], None
            async for listed in list_letters(admin, options, topic, Choice(includes_redriven=True)):
                counts[listed.is_redriven] += 1
                newest_ms = max(newest_ms or 0, listed.letter.record.timestamp)
            summaries.append(DeadLetterTopic(name, counts[False], counts[True], newest_ms))
    return summaries


async def list_letters(
    admin: AsyncAdmin, options: Mapping[str, Any], topic: TopicDescription, choice: Choice
) -> AsyncGenerator[Listed, None]:
    """Up to the topic's present end, one partition after another, so that a limit always cuts at the same place."""
    marks = await Marks.read(admin, options, topic, exact=False)
    async with contextlib.aclosing(_chosen(options, topic, choice, marks)) as found:
        async for listed in found:
            yield listed


async def redrive(
    admin: AsyncAdmin,
    options: Mapping[str, Any],
    topic: TopicDescription,
    choice: Choice,
    to: str | None = None,
    on_progress: Callable[[Redrive], object] = lambda _: None,
) -> Redrive:
    """Letters and their marks commit together, so one that is interrupted can simply be run again.

    It reads only what was there at its start: a record that fails again is a new letter, for the next redrive.
    """
    await create_marks_topic(admin, topic.replication_factor)
    fixed = {"key_serializer": "bytes", "value_serializer": "bytes", "acks": "all", "allow_auto_create_topics": False}
    own = {"transactional_id": f"ottla-redrive-{topic.name}", "max_request_size": 16 << 20}
    producer: AsyncProducer[bytes, bytes] = AsyncProducer(**{**options, **fixed, **own})
    result = Redrive()
    try:
        async with producer:
            await producer.init_transactions()  # Before the marks are read, this ends any earlier redrive.
            marks = await Marks.read(admin, options, topic, exact=True)
            async with contextlib.aclosing(_chosen(options, topic, choice, marks)) as found:
                while batch := await _next_batch(found):
                    addressed = [(letter, home) for letter in batch if (home := to or letter.origin.topic)]
                    await admin.describe_topics({home for _, home in addressed})  # Raises if one has been deleted.
                    await _send(producer, addressed, marks, is_return=to is None)
                    result.sent.update(home for _, home in addressed)
                    result.unaddressed += len(batch) - len(addressed)
                    on_progress(result)
    except ProducerFenced as error:
        raise OperationError(
            f"another redrive of {topic.name} has taken over, after this one had sent {result.sent.total()}. "
            "Run it again to send any that are left."
        ) from error
    return result


async def _chosen(
    options: Mapping[str, Any], topic: TopicDescription, choice: Choice, marks: Marks
) -> AsyncGenerator[Listed, None]:
    count = 0
    async with open_reader(**{**options, "isolation_level": "read_committed"}) as reader:
        logs = await locate(reader, [partition.topic_partition for partition in topic.partitions])
        marks.trim(logs)
        for place in sorted(logs):
            async for record in read_stretches(reader, {place: logs[place]}):
                letter, is_redriven = read_dead_letter(record), record in marks
                is_letter = letter.origin.topic or letter.exception or topic.name.endswith(SUFFIXES)
                if is_letter and choice.admits(letter) and (choice.includes_redriven or not is_redriven):
                    yield Listed(letter, is_redriven)
                    if (count := count + 1) == choice.limit:
                        return


async def _next_batch(found: AsyncGenerator[Listed, None]) -> list[DeadLetter]:
    batch, size_bytes = [], 0
    async for listed in found:
        batch.append(letter := listed.letter)
        size_bytes += len(letter.record.value or b"") + len(letter.stack_trace or "")
        if len(batch) == _TRANSACTION_LETTERS or size_bytes >= _TRANSACTION_BYTES:
            break
    return batch


async def _send(
    producer: AsyncProducer[bytes, bytes], letters: list[tuple[DeadLetter, str]], marks: Marks, *, is_return: bool
) -> None:
    async with producer.transaction():
        for letter, home in letters:
            record = letter.record
            headers = [header for header in dead_letters.own_headers(record.headers) if header[0] not in _RETRY_HEADERS]
            if is_return:
                headers += [(dead_letters.REDRIVEN_FOR, letter.group_id.encode())] if letter.group_id else []
                await dead_letters.forward(producer, record, home, headers, letter.origin.partition)
            else:
                await producer.send(home, record.value, key=record.key, headers=headers)
            marks.add(record)
        for key, value in marks.take_changes():
            await producer.send(MARKS_TOPIC, value, key=key, partition=0)
