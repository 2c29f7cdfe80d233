"""Replicas agree below their high watermarks, with each other and with all that any of them held there before."""

from tests.simulation.ledger import read_log
from tests.simulation.parts import Check


class Agreement(Check):
    def on_high_watermark(self, machine, partition, before, records):
        if partition.high_watermark < before:
            message = f"the high watermark of {partition} on {machine} fell from {before} to {partition.high_watermark}"
            self.world.fail("withdrawn", message)
        self._compare(machine, partition, before, records)

    def at_end(self):
        for machine in self.world.machines.values():
            for partition in machine.partitions.values():
                self._compare(machine, partition, 0, read_log(partition.log, 0, partition.high_watermark))

    def _compare(self, machine, partition, start_offset, records):
        history, log = self.world.ledger.partitions[partition.key], partition.log
        committed = history.records
        if log.start_offset > history.deletable_offset and log.config.retention_bytes < 0:
            self.world.fail("lost", f"{partition} on {machine} starts at {log.start_offset}, without retention")
        for offset in range(max(start_offset, log.start_offset), log.high_watermark):
            record = records.get(offset)
            is_compacted_away = record is None and log.config.compacts  # That is for `Compacted` to judge.
            if not is_compacted_away and (record is None or record != committed[offset]):
                message = f"{partition} on {machine} has {record} at {offset}; {committed.get(offset)} was committed"
                self.world.fail("diverged", message)
