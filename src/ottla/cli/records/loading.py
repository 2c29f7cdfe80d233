"""What `produce` and `import` do: check all that can be read twice, and only then send."""

import contextlib
import math
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ottla.cli.exits import Exit, Failure
from ottla.cli.output import note
from ottla.cli.progress import progress_bar
from ottla.cli.records.destination import Destination, find_destination, refuses_new_topics, size_of
from ottla.cli.records.export_format import Importer
from ottla.cli.records.line_format import LineFormat, Outgoing
from ottla.cli.records.sending import Line, Sending, sending_options
from ottla.cli.records.sources import BadInput, Source, Sources
from ottla.cli.records.timeless import dateless_host, for_dateless_host
from ottla.cli.target import Target
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import NewTopic
from ottla.client.producer.later import Later, check_delay
from ottla.operations.quantities import counted

_REPORT_INTERVAL = 2048


class TextReader:
    """Makes records of lines, or of whole files. What a line does not have comes from the `template`."""

    def __init__(self, line_format: LineFormat, template: Outgoing, *, is_whole: bool, keeps_empty: bool) -> None:
        self._format = line_format
        self._template = template
        self._is_whole = is_whole
        self._keeps_empty = keeps_empty or is_whole
        self.partition = template.partition
        self.skipped = 0

    def __call__(self, sources: Iterable[Source]) -> Iterator[Line]:
        self.skipped, template = 0, self._template
        for source in sources:
            for number, line in [(0, source.whole())] if self._is_whole else source.lines():
                if not (line or self._keeps_empty):
                    self.skipped += 1
                    continue
                try:
                    record = self._format.parse(line)
                except ValueError as error:
                    raise source.refusal(number, error) from None
                record.headers, record.partition = template.headers, template.partition
                if template.key is not None:
                    record.key = template.key
                yield source, number, record


class _Survey:
    """What a reading of the input has found. It raises at a record that the destination would refuse."""

    def __init__(self, lines: Iterable[Line], destination: Destination | None, chosen: Mapping[str, Any]) -> None:
        self.count = self.largest_bytes = 0
        self.oldest_ms = math.inf
        is_compressed = chosen.get("compression_type", "none") != "none"
        shown = _with_progress("Checking", lines, None)
        try:
            for source, number, record in shown:
                if destination:
                    try:
                        destination.check(record, is_compressed=is_compressed)
                    except ValueError as error:
                        raise source.refusal(number, error) from None
                self.count += 1
                self.largest_bytes = max(self.largest_bytes, size_of(record))
                if (time_ms := record.time_ms) is not None and time_ms < self.oldest_ms:
                    self.oldest_ms = time_ms
        except BadInput as error:
            raise Failure(f"{error}\nNothing was written.") from error
        finally:
            shown.close()


def produce_text(
    target: Target,
    topic: str,
    files: Sequence[str],
    read: TextReader,
    chosen: Mapping[str, Any],
    quiet: bool,
    later: Later,
) -> None:
    check_delay(topic, later, None, time.time_ns() // 1_000_000)
    destination = target.run(lambda admin: _find_or_leave_to_producer(admin, topic))
    if destination and (read.partition or 0) >= destination.partition_count:
        last = destination.partition_count - 1
        raise Failure(f"{topic} has no partition {read.partition}. Its last is {last}.", Exit.NOT_FOUND)
    with Sources(files) as sources:
        survey = _Survey(read(sources.rereadable()), destination, chosen)
        largest_bytes = max(survey.largest_bytes, destination.known_max_bytes if destination else 0)
        if sources.is_typed:
            note("Each line is sent as you end it. Ctrl-D finishes.")
            sending = Sending(topic, lambda place, error: note(f"Not sent: {place}: {error}"), later)
        else:
            sending = Sending(topic, later=later)
        total = None if quiet or sources.is_typed else survey.count
        _send(sending, read(sources), sending_options(target, chosen, largest_bytes), total)
    if not quiet:
        created = " The topic is new." if sending.sent and not destination else ""
        skipped = f" Skipped {counted(read.skipped, 'empty line')} (see --keep-empty)." if read.skipped else ""
        note(sending.summary() + created + skipped)


def import_lines(
    target: Target, topic: str, files: Sequence[str], read: Importer, chosen: Mapping[str, Any], dry_run: bool
) -> None:
    with Sources(files) as sources:
        if sources.is_typed:
            raise Failure("there is nothing to import. Name a file, or pipe one in.", Exit.USAGE)
        destination = target.run(lambda admin: find_destination(admin, topic))
        sources.spool()
        survey = _Survey(read(sources), destination, chosen)
        if destination is None and survey.count and not dry_run:
            new = NewTopic(topic, read.partition_count or -1)
            destination = target.run(lambda admin: _create(admin, new))
            _Survey(read(sources), destination, chosen)
        if destination:
            _check_fit(destination, read, survey)
        if dry_run:
            note(f"Checked {counted(survey.count, 'record')}. Nothing was written.")
            return
        sending, lines, options = Sending(topic), read(sources), sending_options(target, chosen, survey.largest_bytes)
        if read.has_timeless:
            lines, options["_host"] = for_dateless_host(lines), dateless_host()
        _send(sending, lines, options, survey.count)
    note(sending.summary())


def _check_fit(destination: Destination, read: Importer, survey: _Survey) -> None:
    topic, count = destination.topic, destination.partition_count
    if read.highest and read.highest[0] >= count:
        raise Failure(
            f"{read.highest[1]}: it belongs in partition {read.highest[0]}, and {topic} has "
            f"{counted(count, 'partition')}. Add some with `ottla topics alter`, or pass --repartition.\n"
            "Nothing was written."
        )
    if destination.stamps_records and survey.oldest_ms < math.inf:
        note(f"Warning: {topic} has message.timestamp.type=LogAppendTime, so the records get new timestamps.")
    elif survey.oldest_ms < destination.kept_since_ms:
        note(
            f"Warning: some records are older than the retention.ms of {topic}, and may be deleted within minutes. "
            "Raise that, or pass --new-timestamps."
        )


async def _find_or_leave_to_producer(admin: AsyncAdmin, topic: str) -> Destination | None:
    destination = await find_destination(admin, topic)
    if destination is None and await refuses_new_topics(admin):
        raise Failure(f"there is no topic {topic}. Make it with `ottla topics create {topic}`.", Exit.NOT_FOUND)
    return destination


async def _create(admin: AsyncAdmin, new: NewTopic) -> Destination:
    count = (await admin.create_topics([new]))[new.name].partitions
    note(f"Created topic {new.name}, with {counted(count, 'partition')}.")
    return await find_destination(admin, new.name) or Destination(new.name, count)


def _send(sending: Sending, lines: Iterator[Line], options: Mapping[str, Any], total: int | None) -> None:
    """The total is 0 if it is not known, and None if no progress is to be shown."""
    try:
        with contextlib.closing(_with_progress("Sending", lines, total or None)) as shown:
            sending.run(lines if total is None else shown, options)
    except KeyboardInterrupt:
        note(f"Interrupted. {sending.summary()}")
        raise


def _with_progress(title: str, lines: Iterable[Line], total: int | None) -> Generator[Line, None, None]:
    """The bar shows only once the work has turned out to be long."""
    rest = enumerate(lines, 1)
    for done, line in rest:
        yield line
        if done == _REPORT_INTERVAL:
            break
    else:
        return
    with progress_bar(title, total) as report:
        for done, line in rest:
            yield line
            if done % _REPORT_INTERVAL == 0:
                report(done, detail=counted(done, "record"))
