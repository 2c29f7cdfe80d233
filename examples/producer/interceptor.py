"""Adds a header to every record, and counts the outcomes."""

import sys
import uuid

import ottla


class Tracing(ottla.ProducerInterceptor):
    def __init__(self) -> None:
        self.outcomes = 0

    def on_send(self, record: ottla.ProducerRecord) -> ottla.ProducerRecord:
        return record._replace(headers=[*record.headers, ("trace-id", uuid.uuid4().hex)])

    def on_delivery(self, delivery: ottla.Delivery) -> None:
        self.outcomes += 1


tracing = Tracing()
with ottla.Producer(sys.argv[1], interceptors=[tracing]) as producer:
    for number in range(3):
        producer.send("traced", b"%d" % number)
print(tracing.outcomes, "outcomes")
