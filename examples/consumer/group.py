"""Reads in a group. A second consumer carries on after the last record that the first was handed."""

import itertools
import sys

import ottla

servers = sys.argv[1]

with ottla.Producer(servers) as producer:
    for number in range(5):
        producer.send("returns", b"return %d" % number, partition=0)

with ottla.Consumer(servers, ["returns"], group_id="refunds", auto_offset_reset="earliest") as consumer:
    for record in itertools.islice(consumer, 2):
        print("first:", record.offset, record.value)

with ottla.Consumer(servers, ["returns"], group_id="refunds") as consumer:
    for record in consumer.poll(timeout=30.0):
        print("second:", record.offset, record.value)
