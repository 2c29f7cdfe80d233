"""Prints a cluster's status, for people or for programs."""

import msgspec

from ottla.cli.cluster.folder import ClusterFolder
from ottla.cli.cluster.survey import PartitionStatus, Status

_MAX_LISTED = 10


def as_json_text(status: Status) -> str:
    return msgspec.json.format(msgspec.json.encode(status)).decode()


def as_text(status: Status) -> str:
    start = ClusterFolder(status.data_dir).command("up")
    if not status.running:
        if not status.brokers:
            return f"There is no cluster in {status.data_dir}. Start one with {start}."
        return f"The cluster in {status.data_dir} is not running. Start it with {start}."
    rows = [("BROKER", "ADDRESS", "PID", "STATE", "CONTROLLER", "LEADERS")] + [
        (str(one.id), one.address, str(one.pid or "-"), one.state, "yes" if one.controller else "", str(one.leaders))
        for one in status.brokers
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        f"The cluster in {status.data_dir} is running (supervisor pid {status.supervisor_pid}).",
        "",
        *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
        "",
        f"Partitions: {status.partitions}",
        *_listed("Under-replicated", status.under_replicated),
        *_listed("Offline", status.offline),
    ]
    if any(broker.state == "stopped" for broker in status.brokers):
        lines += ["", f"Start the stopped brokers with {start}."]
    return "\n".join(lines)


def _listed(title: str, partitions: list[PartitionStatus]) -> list[str]:
    lines = [f"{title}: {len(partitions)}"]
    # The user's topics first: fifty of __consumer_offsets would hide them.
    for each in sorted(partitions, key=lambda each: each.topic.startswith("__"))[:_MAX_LISTED]:
        replicas, isr = (",".join(map(str, brokers)) or "none" for brokers in (each.replicas, each.isr))
        leader = "none" if each.leader is None else each.leader
        lines.append(f"  {each.topic}-{each.partition}  leader {leader}  replicas {replicas}  in sync {isr}")
    if len(partitions) > _MAX_LISTED:
        lines.append(f"  and {len(partitions) - _MAX_LISTED} more, which --json lists")
    return lines
