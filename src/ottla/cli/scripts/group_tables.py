"""The tables of `kafka-consumer-groups.sh --describe`."""

from ottla.cli.output import note, say, warn
from ottla.cli.scripts.columns import print_columns
from ottla.cli.scripts.flags import Given
from ottla.cli.scripts.group_choice import chosen_groups, find_groups, is_missing
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.commits import Offsets
from ottla.client.admin.descriptions import GroupDescription, Partitions
from ottla.client.records import TopicPartition, by_topic
from ottla.operations.doctor.groups import REBALANCING
from ottla.operations.lag import GroupLag, measure_lag


async def describe_groups(admin: AsyncAdmin, given: Given) -> bool:
    names, is_verbose = await chosen_groups(admin, given), given.has("verbose")
    groups = await find_groups(admin, names)
    errors = groups.errors
    if given.has("members", "state"):
        for group in groups.values():
            _note_state(group)
            (_print_members if given.has("members") else _print_state)(group, is_verbose)
    else:
        lags = await measure_lag(admin, groups, seconds=False)
        errors, commits = errors | lags.errors, await admin.list_group_offsets(lags if is_verbose else ())
        for name, lag in lags.items():
            _note_state(lag.group)
            _print_offsets(lag, commits.get(name, {}), is_verbose)
    for name, error in errors.items():
        say()
        say(f"Error: Consumer group '{name}' does not exist." if is_missing(error) else f"Error: {error}")
    return all(map(is_missing, errors.values()))


def _note_state(group: GroupDescription) -> None:
    if group.state == "Empty":
        note("")
        note(f"Consumer group '{group.group_id}' has no active members.")
    elif group.state in REBALANCING:
        note("")
        note(f"Warning: Consumer group '{group.group_id}' is rebalancing.")


def _print_offsets(lag: GroupLag, commits: Offsets, is_verbose: bool) -> None:
    members, rows = {member.member_id: member for member in lag.group.members}, []
    for one in lag.partitions:
        member, commit = members.get(one.member_id or ""), commits.get(TopicPartition(one.topic, one.partition))
        committed, end = one.committed_offset, one.end_offset
        rows.append(
            {
                "GROUP": lag.group.group_id,
                "TOPIC": one.topic,
                "PARTITION": one.partition,
                "LEADER-EPOCH": commit.leader_epoch if commit and commit.leader_epoch >= 0 else None,
                "CURRENT-OFFSET": committed,
                "LOG-END-OFFSET": end,
                "LAG": None if committed is None or end is None else end - committed,  # Kafka shows a negative one.
                "CONSUMER-ID": one.member_id,
                "HOST": member and member.host,
                "CLIENT-ID": member and member.client_id,
            }
        )
    warn(lag.errors)
    if rows:
        say()
        titles = (title for title in rows[0] if is_verbose or title != "LEADER-EPOCH")
        print_columns({title: 10 if title == "PARTITION" else 15 for title in titles}, rows)


def _print_members(group: GroupDescription, is_verbose: bool) -> None:
    widths = {"GROUP": 15, "CONSUMER-ID": 15, "GROUP-INSTANCE-ID": 17, "HOST": 15, "CLIENT-ID": 15, "#PARTITIONS": 15}
    if not any(member.instance_id for member in group.members):
        del widths["GROUP-INSTANCE-ID"]
    if is_verbose:
        widths |= {"CURRENT-EPOCH": 15, "CURRENT-ASSIGNMENT": 20, "TARGET-EPOCH": 15, "TARGET-ASSIGNMENT": 20}
        if len({member.is_classic for member in group.members}) > 1:
            widths["UPGRADED"] = 0
    rows = (
        {
            "GROUP": group.group_id,
            "CONSUMER-ID": member.member_id,
            "GROUP-INSTANCE-ID": member.instance_id,
            "HOST": member.host,
            "CLIENT-ID": member.client_id,
            "#PARTITIONS": len(member.assignment),
            "CURRENT-EPOCH": member.epoch,
            "CURRENT-ASSIGNMENT": _assignment(member.assignment),
            "TARGET-EPOCH": group.target_assignment_epoch,
            "TARGET-ASSIGNMENT": _assignment(member.target_assignment or ()),
            "UPGRADED": "false" if member.is_classic else "true",
        }
        for member in sorted(group.members, key=lambda member: member.member_id)
    )
    say()
    print_columns(widths, rows)


def _assignment(partitions: Partitions) -> str:
    topics = by_topic((place, str(place.partition)) for place in partitions)
    return ";".join(f"{topic}:{','.join(numbers)}" for topic, numbers in topics)


def _print_state(group: GroupDescription, is_verbose: bool) -> None:
    coordinator = group.coordinator
    epochs = {"GROUP-EPOCH": 15, "TARGET-ASSIGNMENT-EPOCH": 25} if is_verbose else {}
    widths = {"GROUP": 15, "COORDINATOR (ID)": 25, "ASSIGNMENT-STRATEGY": 20, "STATE": 20, **epochs, "#MEMBERS": 0}
    row = {
        "GROUP": group.group_id,
        "COORDINATOR (ID)": f"{coordinator.host}:{coordinator.port}  ({coordinator.broker_id})",
        "ASSIGNMENT-STRATEGY": group.assignor,
        "STATE": group.state,
        "GROUP-EPOCH": group.epoch,
        "TARGET-ASSIGNMENT-EPOCH": group.target_assignment_epoch,
        "#MEMBERS": len(group.members),
    }
    say()
    print_columns(widths, [row])
