"""Each replica of a compacted partition holds each key's latest committed value, and revives none that is gone."""

from ottla.protocol.batch import CONTROL
from tests.simulation.ledger import dispensable, latest_values, read_log, verdicts
from tests.simulation.parts import Check


class Compacted(Check):
    def on_log(self, record):
        """After each pass, as a later write would hide what it dropped."""
        if "compacted up to" in record.msg:
            for machine, partition in self._replicas():
                if machine.process is self.world.scheduler.current and partition.log.folder == record.args[0]:
                    self._compare(machine, partition)

    def at_end(self):
        for machine, partition in self._replicas():
            committed, held = self.world.ledger.partitions[partition.key], self._compare(machine, partition)
            due, found = (latest_values(records, committed.start_offset) for records in (committed.records, held))
            if due != found:
                self.world.fail("wrong value", f"{partition} on {machine} has its keys at {found}, not {due}")

    def _replicas(self):
        machines = self.world.machines.values()
        return [
            (machine, each) for machine in machines for each in machine.partitions.values() if each.log.config.compacts
        ]

    def _compare(self, machine, partition):
        log, committed = partition.log, self.world.ledger.partitions[partition.key].records
        held, may_go = read_log(log, log.start_offset, log.high_watermark), dispensable(committed)
        for offset, record in committed.items():
            is_due = log.start_offset <= offset < log.high_watermark and not record.attributes & CONTROL
            if is_due and offset not in held and offset not in may_go:
                self.world.fail("compacted away", f"{partition} on {machine} lacks {record} at {offset}")
        fates = verdicts(committed)
        for offset, verdict in verdicts(held).items():
            if verdict and not fates[offset]:
                self.world.fail("wrong value", f"{partition} on {machine} has lost the abort of offset {offset}")
        return held
