"""`kafka-console-producer.sh`."""

import itertools
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

import click

from ottla.cli.output import note
from ottla.cli.records.line_format import LineFormat, MissingSeparator
from ottla.cli.records.sending import Line, Sending
from ottla.cli.records.sources import BadInput, Sources
from ottla.cli.scripts.client_properties import client_options, is_true, plugin_properties
from ottla.cli.scripts.connecting import CLUSTER_FLAGS, target_of
from ottla.cli.scripts.flags import BadFlags, Flag, Given
from ottla.cli.scripts.running import script
from ottla.cli.stopping import terminable
from ottla.client.options import from_entries
from ottla.client.producer.config import ProducerConfig
from ottla.textfiles.entry import Entry, shown

# The flags that stand for a producer's setting. Of two for one setting, the later wins.
_SETTINGS = {
    "batch-size": "batch.size",
    "max-partition-memory-bytes": "batch.size",
    "max-block-ms": "max.block.ms",
    "max-memory-bytes": "buffer.memory",
    "message-send-max-retries": "retries",
    "metadata-expiry-ms": "metadata.max.age.ms",
    "request-required-acks": "acks",
    "request-timeout-ms": "request.timeout.ms",
    "retry-backoff-ms": "retry.backoff.ms",
    "timeout": "linger.ms",
}
_SEPARATORS = {"key.separator": "\t", "headers.delimiter": "\t", "headers.separator": ",", "headers.key.separator": ":"}


@script(
    "Sends each line of standard input as a record.",
    *CLUSTER_FLAGS,
    *(Flag(name, f"The producer's {setting}.", "N") for name, setting in _SETTINGS.items()),
    Flag("topic", "The topic to write to.", "TOPIC"),
    Flag("compression-codec", "none, gzip, snappy, lz4 or zstd. Alone, it means gzip.", "[CODEC]"),
    Flag("sync", "Wait for each record's acknowledgement, and stop at the first failure."),
    Flag(
        "reader-property",
        f"One of parse.key, parse.headers, {', '.join(_SEPARATORS)}, null.marker and ignore.error. Repeat it for more.",
        "KEY=VALUE",
    ),
    Flag("property", "An older name of --reader-property.", "KEY=VALUE"),
    Flag("reader-config", "A file of such properties.", "FILE"),
    Flag("line-reader", "The class name of Kafka's LineMessageReader, which is the only reader.", "CLASS"),
    Flag(
        "command-property", "A producer's setting, which wins over --command-config. Repeat it for more.", "KEY=VALUE"
    ),
    Flag("producer-property", "An older name of --command-property.", "KEY=VALUE"),
    Flag("producer.config", "An older name of --command-config.", "FILE"),
    Flag("socket-buffer-size", "No effect.", "BYTES"),
    Flag("new-producer", "No effect."),
)
def main(given: Given) -> None:
    topic, line_format = given.required("topic"), _line_format(given)

    def tell(place: str, error: object) -> None:
        note(f"Error when sending message to topic {topic}: {place}: {error}")

    sending = Sending(topic, None if given.has("sync") else tell)
    with terminable(), Sources(()) as sources:
        sending.run(_lines(sources, line_format), _options(given), one_by_one=given.has("sync"))


def _options(given: Given) -> dict[str, Any]:
    entries = [Entry(key, given.required(flag), f"--{flag}") for flag, key in _SETTINGS.items() if given.has(flag)]
    if given.has("compression-codec"):
        entries.append(Entry("compression.type", given.value("compression-codec") or "gzip", "--compression-codec"))
    options = target_of(given, "producer.config").options(client_id="console-producer")
    return options | client_options(ProducerConfig, given, "producer-property") | from_entries(ProducerConfig, entries)


def _line_format(given: Given) -> LineFormat:
    if (reader := given.value("line-reader")) and not reader.endswith("LineMessageReader"):
        raise BadFlags(f"{reader} is a Java class that Ottla cannot run. Leave out --line-reader.")
    properties = plugin_properties(given, "reader")
    marks = {key: properties.get(key, default) for key, default in _SEPARATORS.items()}
    # Kafka reads this one as a regular expression, so people have learnt to escape it.
    marks["headers.separator"] = re.sub(r"\\(\W)", r"\1", marks["headers.separator"])
    if empty := next((key for key, mark in marks.items() if not mark), None):
        raise BadFlags(f"{empty} is empty. If it is a space, a | or a ;, put it in quotes.")
    if "null.marker" in properties:
        marks["null.marker"] = properties["null.marker"]
    for first, second in itertools.combinations(marks, 2):
        if marks[first] == marks[second] and (first != "key.separator" or second == "null.marker"):
            raise BadFlags(f"{first} and {second} may not be equal")
    encoded = {key: os.fsencode(mark) for key, mark in marks.items()}
    return LineFormat(
        encoded["key.separator"] if is_true(properties, "parse.key") else None,
        encoded["headers.delimiter"] if is_true(properties, "parse.headers") else None,
        encoded["headers.separator"],
        encoded["headers.key.separator"],
        encoded.get("null.marker"),
        is_true(properties, "ignore.error"),
    )


def _lines(sources: Sources, line_format: LineFormat) -> Iterator[Line]:
    prompts = sources.is_typed and sys.stdout.isatty()
    for source in sources:
        if prompts:
            click.echo(">", nl=False)
        for number, line in source.lines(ends_at_cr=True):
            try:
                record = line_format.parse(line)
            except MissingSeparator as error:
                text = shown(error.text.decode(errors="replace"))
                raise BadInput(f"No {error.name} found on line number {number}: '{text}'") from None
            except ValueError as error:
                raise source.refusal(number, error) from None
            yield source, number, record
            if prompts:
                click.echo(">", nl=False)
