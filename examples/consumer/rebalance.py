"""Two members share a topic. The first gives up only the partitions that move."""

import sys

import ottla

servers = sys.argv[1]

with ottla.Admin(servers) as admin:
    admin.create_topic("jobs", 4)


def member(name):
    return ottla.Consumer(
        servers,
        ["jobs"],
        group_id="workers",
        partition_assignment_strategy="cooperative-sticky",
        heartbeat_interval_ms=100,
        on_assigned=lambda partitions: print(name, "is assigned", *partitions),
        on_revoked=lambda partitions: print(name, "gives up", *partitions),
        on_lost=lambda partitions: print(name, "has lost", *partitions),
    )


with member("first") as first, member("second") as second:
    while not first.assignment():
        first.poll(0.1)
    while not second.assignment():
        first.poll(0.1)
        second.poll(0.1)

with ottla.Admin(servers) as admin:
    admin.delete_topic("jobs")
