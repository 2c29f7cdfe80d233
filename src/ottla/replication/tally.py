"""What a broker's replicas have done since it started, for its metrics. Compiled with tally.pxd."""

from collections import Counter

from ottla.protocol.errors import ErrorCode


class Traffic:
    """Shared by a topic's partitions, so that no count falls when one of them moves away."""

    def __init__(self) -> None:
        self.records_in = self.batches_in = self.bytes_in = self.bytes_out = 0
        self.replication_bytes_in = self.replication_bytes_out = 0


class Tally:
    def __init__(self) -> None:
        self.traffic: dict[bytes, Traffic] = {}  # By topic id, until the topic is deleted.
        self.failed_produces = Counter[ErrorCode]()
        self.failed_fetches = Counter[ErrorCode]()
        self.isr_shrinks = self.isr_expands = self.elections_won = 0
        self.flushes, self.flush_ms = 0, 0.0
