"""`kafka-consumer-groups.sh`: its flags, and the actions that list and delete."""

from collections.abc import Mapping

from ottla.cli.output import say
from ottla.cli.scripts.columns import print_columns
from ottla.cli.scripts.connecting import CLUSTER_FLAGS, target_of
from ottla.cli.scripts.flags import BadFlags, Flag, Given
from ottla.cli.scripts.group_choice import chosen_groups, chosen_topics, consumer_groups, is_missing
from ottla.cli.scripts.group_resets import SCENARIOS, prepare_reset
from ottla.cli.scripts.group_tables import describe_groups
from ottla.cli.scripts.running import script
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import BrokerError, ClientError
from ottla.client.records import TopicPartition
from ottla.errors import OttlaError
from ottla.protocol.errors import ErrorCode
from ottla.protocol.patterns import compile_pattern

_ACTIONS = ("list", "describe", "delete", "reset-offsets", "delete-offsets", "validate-regex")
_STATES = ("Assigning", "CompletingRebalance", "Dead", "Empty", "PreparingRebalance", "Reconciling", "Stable")
_TYPES = ("Classic", "Consumer")

# Runbooks look for these in the output.
_EXCEPTIONS: Mapping[int, str] = {
    ErrorCode.NON_EMPTY_GROUP: "GroupNotEmptyException: The group is not empty.",
    ErrorCode.GROUP_ID_NOT_FOUND: "GroupIdNotFoundException: The group id does not exist.",
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: (
        "UnknownTopicOrPartitionException: This server does not host this topic-partition."
    ),
    ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC: (
        "GroupSubscribedToTopicException: Deleting offsets of a topic is forbidden while the consumer group is "
        "actively subscribed to it."
    ),
}


@script(
    "Lists, describes and deletes consumer groups, and resets their offsets.",
    *CLUSTER_FLAGS,
    Flag("list", "List the groups."),
    Flag("describe", "Show a group's offsets and lag, its members or its state."),
    Flag("delete", "Delete groups that have no members, with their offsets."),
    Flag("delete-offsets", "Delete one group's offsets for the topics named."),
    Flag("reset-offsets", "Move the offsets of groups that have no members. Without --execute, only show where to."),
    Flag("validate-regex", "Check a pattern for a subscription under the consumer protocol.", "REGEX"),
    Flag("group", "A group. It may be repeated.", "GROUP"),
    Flag("all-groups", "Every group."),
    Flag("topic", "A topic, or some of its partitions, as in orders:0,1. It may be repeated.", "TOPIC[:N,N]"),
    Flag("all-topics", "Every partition for which the group has an offset."),
    Flag("offsets", "With --describe, show offsets and lag. That is the default."),
    Flag("members", "With --describe, show the members."),
    Flag("state", "With --describe, show the state. With --list, add that column, and keep these.", "[STATE,...]"),
    Flag("type", "With --list, add that column, and keep these: classic, consumer.", "[TYPE,...]"),
    Flag("verbose", "With --describe, add assignments and epochs."),
    Flag("to-earliest", "Reset to the start of the log."),
    Flag("to-latest", "Reset to the end of the log."),
    Flag("to-current", "Keep the offsets. With --export, that saves them."),
    Flag("to-offset", "Reset to this offset.", "N"),
    Flag("shift-by", "Move forward by so many, or back if it is negative.", "N"),
    Flag("to-datetime", "Reset to a time, like 2025-03-01T09:30:00.000. It is in UTC unless it has a zone.", "TIME"),
    Flag("by-duration", "Reset to so long ago, like PT1H30M.", "DURATION"),
    Flag("from-file", "Reset to the offsets in a CSV file, such as --export writes.", "FILE"),
    Flag("dry-run", "Only show the new offsets."),
    Flag("execute", "Commit the new offsets."),
    Flag("export", "Print the new offsets as CSV."),
    Flag("timeout", "How long to wait for the cluster at each step.", "MS"),
    Flag("new-consumer", "Accepted, and has no effect."),
)
def main(given: Given) -> int:
    action = given.action(*_ACTIONS)
    if action == "validate-regex":
        return _validate(given.required(action))
    _check(given, action)
    works = {"list": _list, "describe": describe_groups, "delete": _delete, "delete-offsets": _delete_offsets}
    work = prepare_reset(given) if action == "reset-offsets" else works[action]
    succeeded = target_of(given, timeout_ms=given.integer("timeout", least=1)).run(lambda admin: work(admin, given))
    return 0 if succeeded else 1


def _check(given: Given, action: str) -> None:
    given.refuse("group", "all-groups", "list")
    given.refuse("topic", "list", "describe")
    if action != "reset-offsets":  # Kafka's tool would pass over the --dry-run, and delete.
        for name in ("dry-run", *SCENARIOS):
            given.refuse(name, action)
    if action == "delete-offsets":
        if not (given.has("group") and given.has("topic")):
            raise BadFlags("Option [delete-offsets] takes the following options: [topic], [group]")
    elif action != "list" and not given.has("group", "all-groups"):
        raise BadFlags(f"Option [{action}] takes one of these options: [all-groups], [group]")
    if action == "delete" and given.has("topic"):
        raise BadFlags("The consumer does not support topic-specific offset deletion from a consumer group.")
    if action == "describe" and len(given.among("members", "offsets", "state")) > 1:
        raise BadFlags("Option [describe] takes at most one of these options: [members], [offsets], [state]")
    if action == "describe" and given.values("state"):
        raise BadFlags("Option [describe] does not take a value for [state]")


def _validate(regex: str) -> int:
    try:
        compile_pattern(regex)
    except OttlaError as error:
        say(f"The regular expression `{regex}` is invalid: {str(error).rpartition('regular expression: ')[2]}")
        return 1
    say(f"The regular expression `{regex}` is valid.")
    return 0


async def _list(admin: AsyncAdmin, given: Given) -> bool:
    states, types = _wanted(given, "state", _STATES), _wanted(given, "type", _TYPES)
    rows = [
        {"GROUP": group.group_id, "TYPE": group.type.title(), "STATE": group.state}
        for group in await consumer_groups(admin)
        if (not states or group.state.lower() in states) and (not types or group.type in types)
    ]
    if extra := given.among("type", "state"):
        width = max([15, *(len(row["GROUP"]) for row in rows)]) + 10
        print_columns({"GROUP": width} | {name.upper(): 20 for name in extra}, rows)
    else:
        for row in rows:
            say(row["GROUP"])
    return True


def _wanted(given: Given, flag: str, known: tuple[str, ...]) -> set[str]:
    text = given.value(flag) or ""
    wanted = set(text.lower().replace(",", " ").split())
    if not wanted <= set(map(str.lower, known)):
        subject = "state" if flag == "state" else "types"
        raise BadFlags(f"Invalid {subject} list '{text}'. Valid {flag}s are: {', '.join(known)}")
    return wanted


async def _delete(admin: AsyncAdmin, given: Given) -> bool:
    results = await admin.delete_groups(await chosen_groups(admin, given), partial=True)
    deleted = ", ".join(f"'{name}'" for name in results)
    if not results.errors:
        say(f"Deletion of requested consumer groups ({deleted}) was successful.")
        return True
    say()
    say("Error: Deletion of some consumer groups failed:")
    for name, error in results.errors.items():
        say(f"* Group '{name}' could not be deleted due to: {_as_exception(error)}")
    if deleted:
        say()
        say(f"These consumer groups were deleted successfully: {deleted}")
    return all(map(is_missing, results.errors.values()))


async def _delete_offsets(admin: AsyncAdmin, given: Given) -> bool:
    """A topic at a time, since the group may still be reading some of them."""
    group_id, selection = given.required("group"), chosen_topics(given)
    topics = await admin.describe_topics(selection, partial=True)
    outcomes: dict[tuple[str, int | None], ClientError | None] = {}
    for name, numbers in sorted(selection.items()):
        existing = range(len(topics[name].partitions) if name in topics else 0)
        unknown = topics.errors.get(name) or BrokerError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, name)
        places, failure = [TopicPartition(name, one) for one in numbers or existing if one in existing], None
        try:
            await admin.delete_group_offsets(group_id, places)
        except BrokerError as error:
            failure = error
        for number in list(numbers or existing) or (None,):
            outcomes[name, number] = failure if number in existing else unknown
    if not (errors := list(filter(None, outcomes.values()))):
        say(f"Request succeeded for deleting offsets from group {group_id}.")
    elif any(map(is_missing, errors)):
        say()
        say("Error: The group id does not exist.")
    else:
        say()
        say("Error: Encountered some partition-level error, see the follow-up details.")
    say()
    print_columns(
        {"TOPIC": 15, "PARTITION": 10, "STATUS": 15},
        (
            {"TOPIC": name, "PARTITION": number, "STATUS": f"Error: {_as_exception(one)}" if one else "Successful"}
            for (name, number), one in outcomes.items()
        ),
    )
    return all(map(is_missing, errors))


def _as_exception(error: ClientError) -> str:
    if isinstance(error, BrokerError) and error.code in _EXCEPTIONS:
        return f"org.apache.kafka.common.errors.{_EXCEPTIONS[error.code]}"
    return str(error)
