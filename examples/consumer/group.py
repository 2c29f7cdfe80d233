"""Reads in a group. A second consumer carries on after the last record that the first was handed."""

import sys

import ottla

servers = sys.argv[1]

with ottla.Producer(servers) as producer:
    for number in range(5):
        producer.send("orders", b"order %d" % number, partition=0)

with ottla.Consumer(servers, ["orders"], group_id="billing", auto_offset_reset="earliest") as consumer:
    for record in consumer:
        print("first:", record.offset, record.value)
        if record.offset == 1:
            break

with ottla.Consumer(servers, ["orders"], group_id="billing") as consumer:
    for record in consumer.poll(timeout=30.0):
        print("second:", record.offset, record.value)
