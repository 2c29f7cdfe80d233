"""Why a topic gives its readers nothing."""

import shlex
from collections.abc import Iterable, Iterator

from ottla.client.records import TopicPartition
from ottla.operations.doctor.finding import Finding, some, suggestion
from ottla.operations.quantities import format_duration
from ottla.operations.topics import Extent
from ottla.operations.transactions import OpenTransaction

_LONG_TRANSACTION_MS = 60_000  # The default of transaction.timeout.ms.


def missing_topic(topic: str, known: Iterable[str]) -> Finding:
    remedy = (
        f"{suggestion(topic, known)}Check the name and the cluster, or run `ottla topics create {shlex.quote(topic)}`."
    )
    return Finding("error", "missing-topic", f"There is no topic {topic!r}.", remedy, topic)


def content_findings(topic: str, extents: list[Extent]) -> Iterator[Finding]:
    if not any(extent.end_offset for extent in extents):
        yield Finding(
            "info",
            "empty-topic",
            f"Nothing has ever been written to topic {topic!r}.",
            "Check the producer: its topic and cluster, its errors, and that it flushes before it exits.",
            topic,
        )
    elif all(extent.start_offset == extent.end_offset for extent in extents):
        yield Finding(
            "info",
            "records-deleted",
            f"All the records of topic {topic!r} have been deleted, by its retention or on request.",
            f"See retention.ms and retention.bytes in `ottla configs describe --topic {topic} --all`. Records with "
            "old timestamps expire at once.",
            topic,
        )


def transaction_findings(transactions: Iterable[OpenTransaction], now_ms: int, *, every: bool) -> Iterator[Finding]:
    """Transactions are open all the time, so the young ones count only with `every`."""
    together: dict[tuple[str, int, bool], list[OpenTransaction]] = {}
    for one in transactions:
        together.setdefault((one.topic, one.producer_id, one.is_hanging), []).append(one)
    for parts in together.values():
        first, age_ms = parts[0], max(now_ms - parts[0].since_ms, 0)
        places = some(f"{TopicPartition(one.topic, one.partition)} at offset {one.start_offset}" for one in parts)
        effect = f"Consumers with isolation.level=read_committed stop in {places}."
        if first.is_hanging:
            yield Finding(
                "error",
                "hanging-transaction",
                f"Producer {first.producer_id} has a transaction that no coordinator will ever end. {effect}",
                f"Run `ottla transactions abort --hanging --topic {first.topic}`.",
                first.topic,
            )
        elif every or age_ms >= _LONG_TRANSACTION_MS:
            name = first.transactional_id
            owner = f"producer {first.producer_id}" if name is None else repr(name)
            abort = "" if name is None else f" If it is stuck, run `ottla transactions abort {shlex.quote(name)}`."
            yield Finding(
                "warning" if age_ms >= _LONG_TRANSACTION_MS else "info",
                "open-transaction",
                f"A transaction of {owner} has been open for {format_duration(age_ms)}. {effect}",
                f"Have its producer commit, or wait for it to time out.{abort}",
                first.topic,
            )
