"""Runs scenarios on two brokers, and holds what differed against the table of known differences."""

import contextlib

from tests.differential.known import SIGNS
from tests.differential.pair import Pair
from tests.differential.scenarios import SCENARIOS
from tests.support.kafka import SERVER_FLAGS, TOOL_FLAGS, KafkaProcess

# For both brokers: it is quicker, and replies show which partition a group is in.
FEW_PARTITIONS = {"offsets.topic.num.partitions": 2, "transaction.state.log.num.partitions": 2}


class Reference(KafkaProcess):
    """Kafka with its defaults, but for what only saves it time."""

    def __init__(self, folder):
        waits = ("controller.quorum.append.linger.ms", "group.coordinator.append.linger.ms")
        super().__init__(folder, dict.fromkeys(waits, 0) | FEW_PARTITIONS)

    def prepare(self):
        java, *arguments = super().prepare()
        return [java, *TOOL_FLAGS, *(argument for argument in arguments if argument not in SERVER_FLAGS)]


class Run:
    def __init__(self, kafka_port, ottla_port):
        self._ports = (kafka_port, ottla_port)
        self.asked = []
        self.unexplained = []
        self.unseen = SIGNS  # What the table lists, and has not occurred.

    def play(self, name, seed):
        with contextlib.closing(Pair(*self._ports, f"{name} {seed}")) as pair:
            try:
                SCENARIOS[name](pair)
            except Exception as error:
                error.add_note("\n".join([f"in {name}, seed {seed}, after:", *map(str, pair.mismatches)]))
                raise
        self.asked += pair.asked
        for mismatch in pair.mismatches:
            signs = [sign for sign in SIGNS if sign.fits(mismatch)]
            self.unseen = [sign for sign in self.unseen if sign not in signs]
            if not signs:
                self.unexplained.append((name, seed, mismatch))

    def report(self):
        """The first of each kind of unexplained mismatch."""
        kinds = {}
        for name, seed, one in self.unexplained:
            field = one.path.rpartition("]")[2]
            kind = (one.api, one.case, field, (one.kafka, one.ottla) if field.endswith("code") else None)
            kinds.setdefault(kind, f"{name} --seed {seed}: {one}")
        return "\n".join(kinds.values())
