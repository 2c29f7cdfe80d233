"""`kafka-topics.sh`."""

import re
from collections.abc import Mapping

from ottla.cli.output import say
from ottla.cli.scripts.connecting import CLUSTER_FLAGS, target_of
from ottla.cli.scripts.flags import BadFlags, Flag, Given
from ottla.cli.scripts.running import script
from ottla.cli.scripts.topic_lines import PARTITION_FILTERS, print_topics
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import NewTopic, TopicDescription
from ottla.client.errors import BrokerError
from ottla.errors import OttlaError
from ottla.protocol.errors import ErrorCode

_FAILED = "Error while executing topic command : "
_ZERO_ID = "A" * 22

# The actions that each flag goes with.
_ACTIONS_OF = {
    "config": ("create", "alter"),
    "delete-config": ("alter",),
    "partitions": ("create", "alter"),
    "replication-factor": ("create",),
    "replica-assignment": ("create", "alter"),
    "if-exists": ("alter", "delete", "describe"),
    "if-not-exists": ("create",),
    "exclude-internal": ("list", "describe"),
    **dict.fromkeys(("topic-id", "topics-with-overrides", *PARTITION_FILTERS), ("describe",)),
}


class _Refused(OttlaError):
    """What Kafka's tool reports on standard output."""


@script(
    "Creates, lists, describes, alters and deletes topics.",
    *CLUSTER_FLAGS,
    Flag("list", "List the topics."),
    Flag("describe", "Show topics, their settings and their partitions."),
    Flag("create", "Create a topic."),
    Flag("alter", "Add partitions to topics, or change their settings."),
    Flag("delete", "Delete topics."),
    Flag("topic", "A topic. Except with --create, it may be a regular expression or a list with commas.", "TOPIC"),
    Flag("topic-id", "With --describe, the topic that has this id.", "ID"),
    Flag("partitions", "How many partitions the topic is to have.", "N"),
    Flag("replication-factor", "How many replicas each partition is to have.", "N"),
    Flag("replica-assignment", "The brokers of each partition, as in 1:2,2:3,3:1.", "BROKERS"),
    Flag("config", "A setting of the topic. It may be repeated.", "KEY=VALUE"),
    Flag("delete-config", "With --alter, return this setting to its default. It may be repeated.", "KEY"),
    Flag("if-exists", "It is no error if the topic does not exist."),
    Flag("if-not-exists", "It is no error if the topic exists."),
    Flag("exclude-internal", "Leave out internal topics."),
    Flag("topics-with-overrides", "Show only topics with settings that differ from the defaults."),
    Flag("under-replicated-partitions", "Show only partitions with a replica that is not in sync."),
    Flag("under-min-isr-partitions", "Show only partitions with fewer replicas in sync than min.insync.replicas."),
    Flag("at-min-isr-partitions", "Show only partitions with just min.insync.replicas in sync."),
    Flag("unavailable-partitions", "Show only partitions that have no leader."),
    Flag("partition-size-limit-per-response", "Accepted, and has no effect.", "N"),
    Flag("disable-rack-aware", "Accepted, and has no effect."),
    Flag("force", "Accepted, and has no effect."),
)
def main(given: Given) -> int:
    action = _checked_action(given)
    work = {"list": _list, "describe": _describe, "create": _create, "alter": _alter, "delete": _delete}[action]
    try:
        target_of(given).run(lambda admin: work(admin, given))
    except _Refused as refusal:
        say(f"{_FAILED}{refusal}")
        raise
    except BrokerError as error:
        say(f"{_FAILED}{error.broker_message or error}")
        raise
    return 0


def _checked_action(given: Given) -> str:
    action = given.action("list", "describe", "create", "alter", "delete")
    for name, actions in _ACTIONS_OF.items():
        if action not in actions:
            given.refuse(name, action)
    for name in PARTITION_FILTERS:
        given.refuse(name, "topics-with-overrides")
    if action in ("create", "alter", "delete") and not given.required("topic").strip():
        raise BadFlags("--topic is empty. Name a topic.")
    if action == "create":
        given.refuse("replica-assignment", "partitions", "replication-factor")
    if action == "alter" and (given.has("replica-assignment") or not given.has("config", "delete-config")):
        given.required("partitions")
    if action == "describe" and given.has("if-exists") and not given.has("topic", "topic-id"):
        raise BadFlags("--topic or --topic-id is required to describe a topic")
    return action


async def _list(admin: AsyncAdmin, given: Given) -> None:
    for name in _matching(await admin.describe_topics(), given) or [""]:
        say(name)


async def _describe(admin: AsyncAdmin, given: Given) -> None:
    topics = await admin.describe_topics()
    if (topic_id := given.value("topic-id")) not in (None, _ZERO_ID):
        names = [name for name, topic in topics.items() if topic.topic_id == topic_id]
        _check_found(names, given, f"TopicId '{topic_id}'")
    elif not (names := _matching(topics, given)) and given.value("topic"):
        _check_found(names, given)
    filters = given.among(*PARTITION_FILTERS)
    await print_topics(admin, [topics[name] for name in names], filters, given.has("topics-with-overrides"))


async def _create(admin: AsyncAdmin, given: Given) -> None:
    name, replication_factor = given.required("topic"), given.integer("replication-factor")
    if replication_factor is not None and not 0 < replication_factor < 2**15:
        raise _Refused("The replication factor must be between 1 and 32767 inclusive")
    topic = NewTopic(name, _partitions(given) or -1, replication_factor or -1, _settings(given), _assignment(given))
    if re.search("[._]", name):
        say(
            "WARNING: Due to limitations in metric names, topics with a period ('.') or underscore ('_') could "
            "collide. To avoid issues it is best to use either, but not both."
        )
    try:
        await admin.create_topics([topic])
    except BrokerError as error:
        if not (error.code == ErrorCode.TOPIC_ALREADY_EXISTS and given.has("if-not-exists")):
            raise
    else:
        say(f"Created topic {name}.")


async def _alter(admin: AsyncAdmin, given: Given) -> None:
    """Every change is tried out first, since added partitions cannot be taken back."""
    total, assignment = _partitions(given), _assignment(given)
    changes: dict[str, str | None] = {**_settings(given), **dict.fromkeys(given.values("delete-config"))}
    topics = await admin.describe_topics()
    _check_found(names := _matching(topics, given, is_change=True), given)
    for is_trial in (True, False):
        for name in names:
            if changes:
                await admin.alter_configs(name, changes, validate_only=is_trial)
                if not is_trial:
                    say(f"Updated config for topic {name}.")
            if total:
                added = assignment[len(topics[name].partitions) :] if assignment else None
                await admin.create_partitions(name, total, added, validate_only=is_trial)


async def _delete(admin: AsyncAdmin, given: Given) -> None:
    _check_found(names := _matching(await admin.describe_topics(), given, is_change=True), given)
    await admin.delete_topics(names)


def _matching(topics: Mapping[str, TopicDescription], given: Given, *, is_change: bool = False) -> list[str]:
    """In a change, a topic's own name stands for it alone, and nothing else stands for an internal topic.

    Kafka's tool would delete `orders-v1` along with `orders.v1`, and the groups' offsets with `.*`.
    """
    text = given.value("topic") or ".*"
    parts = text.replace(" ", "").strip("\"'").replace(",", "|").split("|")
    try:
        pattern = re.compile("|".join(re.escape(part) if is_change and part in topics else part for part in parts))
    except (re.error, OverflowError):
        raise _Refused(f"{text} is an invalid regex.") from None
    hides_internal = is_change or given.has("exclude-internal")
    return [
        name
        for name, topic in topics.items()
        if pattern.fullmatch(name) and (not (topic.is_internal and hides_internal) or (is_change and name in parts))
    ]


def _check_found(names: list[str], given: Given, subject: str | None = None) -> None:
    if not names and not given.has("if-exists"):
        subject = subject or f"Topic '{given.value('topic')}'"
        raise _Refused(f"{subject} does not exist as expected")


def _partitions(given: Given) -> int | None:
    if (count := given.integer("partitions")) is not None and count < 1:
        raise _Refused("The partitions must be greater than 0")
    return count


def _settings(given: Given) -> dict[str, str]:
    parts = [text.partition("=") for text in given.values("config")]
    if not all(key.strip() and equals for key, equals, _ in parts):
        raise _Refused(
            'requirement failed: Invalid topic config: all configs to be added must be in the format "key=val".'
        )
    return {key.strip(): value.strip() for key, _, value in parts}


def _assignment(given: Given) -> list[list[int]]:
    if (text := given.value("replica-assignment")) is None:
        return []
    partitions = [[word.strip() for word in part.split(":")] for part in text.split(",")]
    if not all(re.fullmatch("[0-9]{1,10}", word) for words in partitions for word in words):
        raise _Refused(f"'{text}' is no replica assignment. Give each partition's brokers, as in 1:2,2:3,3:1.")
    assignment = [list(map(int, words)) for words in partitions]
    for number, brokers in enumerate(assignment):
        if repeated := ",".join(str(one) for one in sorted(set(brokers)) if brokers.count(one) > 1):
            raise _Refused(f"Partition replica lists may not contain duplicate entries: {repeated}")
        if len(brokers) != len(assignment[0]):
            raise _Refused(f"Partition {number} has different replication factor: {brokers}")
    return assignment
