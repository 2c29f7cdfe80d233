"""One Apache Kafka for all the tests of a process that only need some Kafka to talk to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ottla.protocol.apis import FIND_COORDINATOR
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from tests.support.cluster import ask
from tests.support.java import require_java
from tests.support.kafka import KafkaProcess
from tests.support.waiting import wait_until

SETTINGS = {"group.min.session.timeout.ms": 1000}


@contextmanager
def running_kafka(folder: Path) -> Iterator[KafkaProcess]:
    """A new Kafka has no coordinator until it has made its topic of offsets, and some clients do not ask twice."""
    require_java()
    with KafkaProcess(folder, SETTINGS) as kafka:

        def has_a_coordinator() -> bool:
            return not ask(kafka.port, FIND_COORDINATOR, 3, FindCoordinatorRequest(key="any")).error_code

        wait_until(has_a_coordinator, "a coordinator", interval_s=0.1)
        yield kafka


@contextmanager
def some_kafka(folder: Path) -> Iterator[str]:
    """Its address. OTTLA_TEST_KAFKA names one that is already running, which spares each run the start of a JVM."""
    if address := os.environ.get("OTTLA_TEST_KAFKA"):
        yield address
    else:
        with running_kafka(folder) as kafka:
            yield kafka.address
