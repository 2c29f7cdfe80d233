"""One partition's replicas, each with a log and a possibly stale image, around the real rules.

An event that is not possible at the moment does nothing. `check` holds the promise: while fewer replicas than
min.insync.replicas have lost data and not yet rejoined the ISR, no committed record is lost.
"""

import itertools

from ottla.metadata.elections import DAMAGED
from ottla.metadata.image import NO_BROKER
from ottla.metadata.reports import IsrProposal, PositionReport
from tests.metadata.rig import Rig

BROKERS = (1, 2, 3, 4)


class Node:
    def __init__(self, image):
        self.log = []  # (leader epoch, serial number)
        self.image = image
        self.is_running = True
        self.stopped_cleanly = False
        self.has_lost_data = False
        self.forget_leadership()

    def forget_leadership(self):
        self.high_watermark = 0
        self.epoch_start = len(self.log)
        self.fetches = {}  # By follower: its log end and its broker epoch.
        self.proposal = None

    @property
    def state(self):
        return self.image.topics["t"].partitions[0]


class Model:
    def __init__(self, loses_data):
        """Where disks lose data, the minimum and the number of replicas stay at 2 or more, so that one may."""
        self.loses_data = loses_data
        self.least = 2 if loses_data else 1
        self.rig = Rig(len(BROKERS)).create(1, 2, 3, min_isr=2)
        self.nodes = {broker_id: Node(self.rig.image) for broker_id in BROKERS}
        self.committed = []
        self._serials = itertools.count()
        self._checked = self.rig.state

    def _leads(self, broker_id):
        return self.nodes[broker_id].is_running and self.nodes[broker_id].state.leader == broker_id

    def _may_lose(self, broker_id):
        return self.loses_data and not any(self.nodes[b].has_lost_data for b in BROKERS if b != broker_id)

    def learn(self, broker_id):
        node = self.nodes[broker_id]
        if node.is_running:
            before, node.image = node.state, self.rig.image
            if node.state.leader_epoch != before.leader_epoch:
                node.forget_leadership()
            if broker_id not in node.state.replicas:
                node.log, node.has_lost_data = [], False

    def produce(self, broker_id):
        if self._leads(broker_id):
            node = self.nodes[broker_id]
            node.log.append((node.state.leader_epoch, next(self._serials)))
            self._advance(broker_id)

    def fetch(self, broker_id):
        """Cuts what the leader lacks, says where the log ends, and takes one more record."""
        node = self.nodes[broker_id]
        leader_id = node.state.leader
        if not node.is_running or leader_id in (NO_BROKER, broker_id) or broker_id not in node.state.replicas:
            return
        leader = self.nodes[leader_id]
        if self._leads(leader_id) and leader.state.leader_epoch == node.state.leader_epoch:
            end = sum(ours == theirs for ours, theirs in zip(node.log, leader.log, strict=False))
            leader.fetches[broker_id] = (end, self.rig.epoch(broker_id))
            node.log = leader.log[: end + 1]
            self._advance(leader_id)

    def _advance(self, broker_id):
        node = self.nodes[broker_id]
        if len(node.state.isr) < node.image.policy(node.image.topics["t"]).min_isr(node.state):
            return
        followers = {*node.state.isr, *(node.proposal.isr if node.proposal else ())} - {broker_id}
        reached = min([len(node.log), *(node.fetches.get(b, (0, 0))[0] for b in followers)])
        node.high_watermark = max(node.high_watermark, reached)
        visible = node.log[: node.high_watermark]
        assert visible[: len(self.committed)] == self.committed[: len(visible)], "two records share an offset"
        self.committed = max(self.committed, visible, key=len)

    def propose(self, broker_id, follower):
        """Drops the follower from the ISR, or takes it in if it has caught up."""
        node = self.nodes[broker_id]
        if not self._leads(broker_id) or node.proposal or follower == broker_id:
            return
        state, (end, broker_epoch) = node.state, node.fetches.get(follower, (-1, -1))
        if follower in state.isr:
            isr, joiners = tuple(b for b in state.isr if b != follower), {}
        elif end >= max(node.high_watermark, node.epoch_start):
            isr, joiners = (*state.isr, follower), {follower: broker_epoch}
        else:
            return
        node.proposal = IsrProposal(state.leader_epoch, state.partition_epoch, isr, joiners)

    def deliver(self, broker_id):
        """The proposal reaches the store, perhaps after its author has crashed."""
        node = self.nodes[broker_id]
        if node.proposal:
            self.rig.report(broker_id, node.proposal)
            node.proposal = None
            self.learn(broker_id)

    def tell_position(self, broker_id):
        node = self.nodes[broker_id]
        is_damaged = any((p.broker_id, p.last_epoch) == (broker_id, DAMAGED) for p in self.rig.state.positions)
        if node.is_running and node.state.needs_positions and not is_damaged:
            last_epoch = node.log[-1][0] if node.log else -1
            self.rig.report(broker_id, PositionReport(node.state.leader_epoch, last_epoch, len(node.log)))

    def stop(self, broker_id):
        if (node := self.nodes[broker_id]).is_running:
            node.is_running, node.stopped_cleanly = False, True

    def crash(self, broker_id, lost_records=0):
        if (node := self.nodes[broker_id]).is_running:
            node.is_running = node.stopped_cleanly = False
            if lost_records and self._may_lose(broker_id):
                node.log, node.has_lost_data = node.log[:-lost_records], True

    def resign(self, broker_id):
        if (node := self.nodes[broker_id]).is_running and self._may_lose(broker_id):
            self.rig.resign(broker_id)
            node.log, node.has_lost_data = [], True
            self.learn(broker_id)

    def register(self, broker_id):
        if not (node := self.nodes[broker_id]).is_running:
            self.rig.register(broker_id, node.stopped_cleanly)
            node.is_running = True
            node.forget_leadership()
            self.learn(broker_id)

    def fence(self, broker_id):
        """Also of a broker that runs, and does not know."""
        self.rig.fence(broker_id)

    def unfence(self, broker_id):
        if self.nodes[broker_id].is_running:
            self.rig.unfence(broker_id)

    def reassign(self, target):
        if len(target) >= self.least:
            self.rig.reassign(*target)

    def set_minimum(self, min_isr):
        self.rig.configure(max(min_isr, self.least))

    def work(self):
        """One round in which everything that runs does its job."""
        for broker_id in BROKERS:
            for event in (self.learn, self.tell_position, self.fetch, self.fetch, self.deliver):
                event(broker_id)
                self.check()
            for follower in set(BROKERS) - set(self.nodes[broker_id].state.isr):
                self.propose(broker_id, follower)

    def write(self):
        """A record that goes as far as it can."""
        for broker_id in BROKERS:
            self.produce(broker_id)
        self.work()

    def restart(self, broker_id, lost_records=0):
        self.crash(broker_id, lost_records)
        self.register(broker_id)
        self.unfence(broker_id)

    def restart_all(self, order, unlucky):
        for broker_id in order:
            self.crash(broker_id, 2 if broker_id == unlucky else 0)
        for broker_id in order:
            self.restart(broker_id)
            self.check()

    def recover(self):
        """Once faults stop, every replica comes to be in sync."""
        for broker_id in BROKERS:
            self.register(broker_id)
            self.unfence(broker_id)
        for _ in range(20 + max(len(node.log) for node in self.nodes.values())):
            self.work()
            if sorted(self.rig.state.isr) == sorted(self.rig.state.replicas) and not self.rig.state.reassignment:
                return
        raise AssertionError(f"stuck at: {self.rig}")

    def check(self):
        before, state = self._checked, self.rig.state
        self._checked = state
        assert state == before or state.partition_epoch > before.partition_epoch
        assert state.leader_epoch >= before.leader_epoch + (state.leader != before.leader)
        assert state.leader in state.isr if state.isr else state.leader == NO_BROKER
        assert all(map(self.rig.image.is_active, state.isr)), "a fenced broker is in the ISR"
        members = state.isr + state.eligible + state.last_known
        assert len(set(members)) == len(members)
        assert set(members) <= set(state.replicas)
        for broker_id in state.isr + state.eligible:
            node = self.nodes[broker_id]
            if node.is_running:
                node.has_lost_data = False
            if not node.has_lost_data:
                assert node.log[: len(self.committed)] == self.committed, f"{broker_id} lacks records: {self.rig}"
