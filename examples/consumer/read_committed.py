"""Reads only what transactions have committed."""

import sys

import ottla

servers = sys.argv[1]

with ottla.Producer(servers, transactional_id="teller") as producer:
    with producer.transaction():
        producer.send("transfers", b"committed")
    producer.begin_transaction()
    producer.send("transfers", b"aborted").result()
    producer.abort_transaction()

for level in ("read_uncommitted", "read_committed"):
    with ottla.Consumer(servers, ["transfers"], auto_offset_reset="earliest", isolation_level=level) as consumer:
        print(level, [record.value for record in consumer.read_to_end()])
