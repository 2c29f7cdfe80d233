"""Prints a cluster's status, for people."""

from ottla.cli.cluster.folder import ClusterFolder
from ottla.cli.cluster.survey import PartitionStatus, Status
from ottla.cli.output import print_table, say

_MAX_LISTED = 10


def print_status(status: Status) -> None:
    start = ClusterFolder(status.data_dir).command("up")
    if not status.running and not status.brokers:
        say(f"There is no cluster in {status.data_dir}. Start one with {start}.")
        return
    if not status.running:
        say(f"The cluster in {status.data_dir} is not running. Start it with {start}.")
        return
    say(f"The cluster in {status.data_dir} is running (supervisor pid {status.supervisor_pid}).")
    say()
    print_table(
        ("BROKER", "ADDRESS", "PID", "STATE", "CONTROLLER", ">LEADERS"),
        [(one.id, one.address, one.pid, one.state, one.controller, one.leaders) for one in status.brokers],
    )
    lines = [
        "",
        f"Partitions: {status.partitions}",
        *_listed("Under-replicated", status.under_replicated),
        *_listed("Offline", status.offline),
    ]
    if any(broker.state == "stopped" for broker in status.brokers):
        lines += ["", f"Start the stopped brokers with {start}."]
    for line in lines:
        say(line)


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
