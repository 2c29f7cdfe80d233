"""Commits by hand: without waiting after each record, and at the end with a note."""

import sys

import ottla

servers = sys.argv[1]

with ottla.Producer(servers) as producer:
    for number in range(3):
        producer.send("payments", b"payment %d" % number, partition=0)


def report(offsets, error):
    print("committed", offsets, error or "")


with ottla.Consumer(
    servers, ["payments"], group_id="ledger", auto_offset_reset="earliest", enable_auto_commit=False
) as consumer:
    for record in consumer.read_to_end():
        consumer.commit_async(record, report)
    consumer.commit({place: at._replace(metadata="audited") for place, at in consumer.positions().items()})
    print(consumer.committed())
