"""Whoever the store would elect holds every committed record: each member of the ISR, and each eligible replica.

This fails as soon as a loss becomes possible, so a seed need not also draw the crash that brings it about.
"""

from tests.simulation.parts import Check


class Electable(Check):
    def on_high_watermark(self, machine, partition, before, records):
        topic_id, number = partition.key
        if partition.is_leader and (topic := self.world.image.topics_by_id.get(topic_id)):
            self._check(topic, number, topic.partitions[number])

    def on_commit(self):
        for entry in self.world.partitions():
            self._check(*entry)

    def _check(self, topic, number, state):
        key = (topic.topic_id, number)
        committed = self.world.ledger.partitions[key]
        last_offset = committed.end_offset - 1
        if (last := committed.records.get(last_offset)) is None:
            return
        for broker_id in state.isr + state.eligible:
            machine = self.world.machines[broker_id]
            if not machine.is_registered or (partition := machine.partitions.get(key)) is None:
                continue  # What a dead broker has lost is for its next registration to declare.
            log = partition.log
            is_held = log.end_offset > last_offset and log.epochs.epoch_at(last_offset) == last.leader_epoch
            if not is_held and log.start_offset <= last_offset:
                message = f"{machine} may be elected for {partition}, but lacks the committed offset {last_offset}"
                self.world.fail("unsafe replica", f"{message}: it ends at {log.end_offset}@{log.epochs.latest}")
