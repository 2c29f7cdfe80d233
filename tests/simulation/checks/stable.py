"""A replica's last stable offset never passes an open transaction, and in the end it is held back by nothing else."""

from ottla.protocol.batch import CONTROL, TRANSACTIONAL
from tests.simulation.ledger import verdicts
from tests.simulation.parts import Check


class Stable(Check):
    def on_high_watermark(self, machine, partition, before, records):
        if any(record.attributes & (TRANSACTIONAL | CONTROL) for record in records.values()):
            first_open, stable_offset = self._first_open(partition), partition.log.last_stable_offset
            if stable_offset > first_open:
                message = f"{partition} on {machine} is stable to {stable_offset}, and {first_open} is undecided"
                self.world.fail("unstable read", message)

    def at_end(self):
        for machine in self.world.machines.values():
            for partition in machine.partitions.values():
                if (stable_offset := partition.log.last_stable_offset) < partition.high_watermark:
                    self.world.fail("stuck", f"{partition} on {machine} is stable only to {stable_offset}")

    def _first_open(self, partition):
        fates = verdicts(self.world.ledger.partitions[partition.key].records)
        undecided = (offset for offset, verdict in fates.items() if verdict is None)
        return next((offset for offset in undecided if offset >= partition.log.start_offset), partition.high_watermark)
