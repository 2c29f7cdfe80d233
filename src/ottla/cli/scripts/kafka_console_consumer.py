"""`kafka-console-consumer.sh`."""

import random
import re
from typing import Any

from ottla.cli.output import note
from ottla.cli.records.outlet import standard_outlet
from ottla.cli.records.receiving import ByteConsumer, Receiving, open_consumer
from ottla.cli.scripts.client_properties import client_options, file_properties
from ottla.cli.scripts.connecting import CLUSTER_FLAGS, target_of
from ottla.cli.scripts.flags import BadFlags, Flag, Given
from ottla.cli.scripts.formatters import FORMATTER_FLAGS, formatter_of
from ottla.cli.scripts.running import script
from ottla.cli.stopping import terminable
from ottla.client.consumer.config import ConsumerConfig
from ottla.client.records import TopicPartition


@script(
    "Prints the records of topics as they come.",
    *CLUSTER_FLAGS,
    *FORMATTER_FLAGS,
    Flag("topic", "The topic to read.", "TOPIC"),
    Flag("include", "Read the topics whose whole names match.", "REGEX"),
    Flag("whitelist", "An older name of --include. A comma separates alternatives.", "REGEX"),
    Flag("blacklist", "Read all topics but those that match.", "REGEX"),
    Flag("from-beginning", "Where the group has no offset, start at the oldest record instead of the end."),
    Flag("group", "The consumer group, whose offsets are committed.", "GROUP"),
    Flag("partition", "Read only this partition, without a group.", "N"),
    Flag("offset", "Where to start in that partition: a number, earliest or latest (the default).", "OFFSET"),
    Flag("max-messages", "Stop after this many records.", "N"),
    Flag("timeout-ms", "Stop when no record has come for this long.", "MS"),
    Flag("isolation-level", "read_committed, or read_uncommitted (the default).", "LEVEL"),
    Flag(
        "command-property", "A consumer's setting, which wins over --command-config. Repeat it for more.", "KEY=VALUE"
    ),
    Flag("consumer-property", "An older name of --command-property.", "KEY=VALUE"),
    Flag("consumer.config", "An older name of --command-config.", "FILE"),
    Flag("new-consumer", "No effect."),
)
def main(given: Given) -> None:
    pattern, start = _pattern(given), _start(given)
    max_records, timeout_ms = (_unless_negative(given, flag) for flag in ("max-messages", "timeout-ms"))
    outlet = standard_outlet()
    receiving = Receiving(outlet, formatter_of(given, outlet), max_records)
    consumer = open_consumer(_options(given))
    try:
        with terminable(), consumer:
            if start:
                _assign(consumer, *start)
            else:
                consumer.subscribe(given.values("topic"), pattern=pattern)
            if receiving.follow(consumer, timeout_ms):
                note(f"TimeoutException: no record has come for {timeout_ms} ms, terminating consumer process.")
    finally:
        note(f"Processed a total of {receiving.count} messages")


def _unless_negative(given: Given, flag: str) -> int | None:
    return None if (number := given.integer(flag)) is None or number < 0 else number


def _pattern(given: Given) -> re.Pattern[str] | None:
    if len(flags := given.among("topic", "include", "whitelist", "blacklist")) != 1:
        raise BadFlags("Exactly one of --include/--topic is required.")
    text = given.required(flag := flags[0])
    if flag == "topic":
        return None
    if flag != "include":
        text = re.sub(r" *,(?![^{]*}) *", "|", text.strip().strip("'\""))
    try:
        return re.compile(f"(?!(?:{text})$).*" if flag == "blacklist" else text)
    except re.error as error:
        raise BadFlags(f"--{flag} {text} is no regular expression: {error.msg}. Write it like 'orders.*'.") from None


def _start(given: Given) -> tuple[TopicPartition, str] | None:
    """Of a single partition: an offset's digits, earliest or latest."""
    if (partition := given.integer("partition", 0, 2**31 - 1)) is None:
        if given.has("offset"):
            raise BadFlags("The partition is required when offset is specified.")
        return None
    if not given.has("topic"):
        raise BadFlags("The topic is required when partition is specified.")
    for first, second in (("from-beginning", "offset"), ("group", "partition")):
        if given.has(first) and given.has(second):
            raise BadFlags(f"Options {first} and {second} cannot be specified together.")
    offset = given.value("offset") or ("earliest" if given.has("from-beginning") else "latest")
    if not re.fullmatch(r"earliest|latest|[0-9]{1,18}", offset.lower()):
        raise BadFlags(
            f"The provided offset value '{offset}' is incorrect. "
            "Valid values are 'earliest', 'latest', or a non-negative long."
        )
    return TopicPartition(given.required("topic"), partition), offset.lower()


def _assign(consumer: ByteConsumer, place: TopicPartition, offset: str) -> None:
    consumer.assign([place])
    if offset.isdecimal():
        consumer.seek(place, int(offset))
    elif offset == "earliest":
        consumer.seek_to_beginning()
    else:
        consumer.seek_to_end()


def _options(given: Given) -> dict[str, Any]:
    target = target_of(given, "consumer.config")
    in_file, chosen = file_properties(target.config_file), client_options(ConsumerConfig, given, "consumer-property")
    groups = {given.value("group"), chosen.get("group_id"), in_file.get("group.id")} - {None}
    if len(groups) > 1:
        raise BadFlags(
            "The group ids provided in different places (directly using '--group', via '--command-property', or via "
            f"'--command-config') do not match. Detected group ids: {', '.join(sorted(map(repr, groups)))}"
        )
    defaults = {"client_id": "console-consumer", "allow_auto_create_topics": True, "enable_auto_commit": bool(groups)}
    options = target.options(**defaults, default_api_timeout_ms=60_000) | chosen
    options["group_id"] = groups.pop() if groups else f"console-consumer-{random.randrange(100_000)}"
    if given.has("from-beginning"):
        if (reset := chosen.get("auto_offset_reset") or in_file.get("auto.offset.reset", "earliest")) != "earliest":
            raise BadFlags(
                f"Can't simultaneously specify --from-beginning and 'auto.offset.reset={reset}', "
                "please remove one option"
            )
        options["auto_offset_reset"] = "earliest"
    if level := given.value("isolation-level"):
        options["isolation_level"] = level.lower()
    return options
