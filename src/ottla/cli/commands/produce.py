"""`ottla produce`."""

import os

import click

from ottla.cli.records.options import (
    BYTES,
    PARTITION,
    SEPARATOR,
    acks_option,
    compression_option,
    files_argument,
    producer_options,
    topic_argument,
)
from ottla.cli.target import Target, connects
from ottla.cli.values import DURATION, TIME, Parsed


def _header(text: str) -> tuple[bytes, bytes]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ValueError(f"{text!r} is no header. Write it as NAME=VALUE.")
    return os.fsencode(name), os.fsencode(value)


@click.command()
@topic_argument
@files_argument
@click.option("-k", "--key", type=BYTES, help="The key of every record.")
@click.option("-K", "--key-separator", type=SEPARATOR, help="Each line starts with its key and this, like : or '\\t'.")
@click.option(
    "-H", "--header", "headers", type=Parsed("name=value", _header), multiple=True, help="Repeat it for more."
)
@click.option("-p", "--partition", type=PARTITION, metavar="N", help="[default: by the key, or in turns]")
@click.option("--null", type=BYTES, help="A key or value that is this text is sent as null.")
@click.option("--keep-empty", is_flag=True, help="Send empty lines too.")
@click.option("--whole", is_flag=True, help="Send each file as one record, byte for byte.")
@click.option("--delay", type=DURATION, help="Deliver each record this much later, like 30m.")
@click.option("--deliver-at", type=TIME, help="Deliver them at this time, like 2030-03-01T09:30.")
@click.option("--delay-id", type=BYTES, metavar="ID", help="The id by which `ottla delayed cancel` withdraws them.")
@acks_option
@compression_option
@click.option("-q", "--quiet", is_flag=True, help="Print nothing unless it fails.")
@connects
def produce(
    target: Target,
    topic: str,
    files: tuple[str, ...],
    key: bytes | None,
    key_separator: bytes | None,
    headers: tuple[tuple[bytes, bytes], ...],
    partition: int | None,
    null: bytes | None,
    keep_empty: bool,
    whole: bool,
    delay: int | None,
    deliver_at: int | None,
    delay_id: bytes | None,
    acks: str | None,
    compression: str | None,
    quiet: bool,
) -> None:
    """Send each line of files, or of standard input, as a record.

    Files are checked before anything is sent. After a failure it says how many records were sent.

    \b
    Examples:
      echo hello | ottla produce greetings
      ottla produce prices prices.txt --key-separator : --header source=shop
      echo apple:NULL | ottla produce prices -K : --null NULL
      ottla produce pictures cat.png --whole --key cat
      echo order-17 | ottla produce timeouts --delay 30m --delay-id order-17
    """
    from ottla.cli.records.line_format import LineFormat, Outgoing
    from ottla.cli.records.loading import TextReader, produce_text
    from ottla.cli.stopping import terminable
    from ottla.client.producer.later import Later

    if key_separator and (key is not None or whole):
        raise click.UsageError(f"--key-separator does not go with {'--whole' if whole else '--key'}. Keep one of them.")
    if delay is not None and deliver_at is not None:
        raise click.UsageError("--delay does not go with --deliver-at. Keep one of them.")
    later: Later = {}
    if delay is not None or deliver_at is not None:
        later = Later(delay=None if delay is None else delay / 1000, deliver_at=deliver_at, delay_id=delay_id)
    elif delay_id is not None:
        raise click.UsageError("--delay-id names delayed records. Add --delay or --deliver-at.")
    read = TextReader(
        LineFormat(key_separator, null_marker=null),
        Outgoing(None, key, headers, partition),
        is_whole=whole,
        keeps_empty=keep_empty,
    )
    with terminable():
        produce_text(target, topic, files, read, producer_options(compression, acks), quiet, later)
