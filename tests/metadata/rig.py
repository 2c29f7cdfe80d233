"""A cluster that is only its metadata: events go in, and the first partition of topic "t" reads as one line."""

from random import Random

from ottla.metadata import brokers, moves, topics
from ottla.metadata.changes import Draft, decode_changes, encode_changes
from ottla.metadata.image import NO_BROKER, ClusterImage, Endpoint
from ottla.metadata.reports import IsrProposal, PositionReport, Resignation, take_reports
from ottla.metadata.store import Member


class Rig:
    def __init__(self, broker_count=3, racks=None):
        self.image = ClusterImage()
        self.racks = dict(enumerate(racks or (), 1))
        self.commit(brokers.create_cluster, Random(0))
        self.start(*range(1, broker_count + 1))

    def commit(self, rule, *arguments, **options):
        """Goes on from what another broker would read in the store, which must be what the author drafted."""
        draft, replayed = Draft(self.image), Draft(self.image)
        result = rule(draft, *arguments, **options)
        if draft.changes:
            for change in decode_changes(encode_changes(draft.changes)):
                replayed.add(change)
            assert replayed.image == draft.image
            self.image = replayed.image
        return result

    @property
    def topic(self):
        return self.image.topics["t"]

    @property
    def state(self):
        return self.topic.partitions[0]

    def __str__(self):
        state = self.state
        sets = {"isr": state.isr, "eligible": state.eligible, "last known": state.last_known}
        if move := state.reassignment:
            sets |= {"adding": move.adding, "removing": move.removing}
        parts = [f"{name} {' '.join(map(str, sorted(members)))}" for name, members in sets.items() if members]
        return ", ".join(["no leader" if state.leader == NO_BROKER else f"leader {state.leader}", *parts])

    def create(self, *replicas, min_isr=1, unclean=False):
        self.commit(topics.create_topic, topics.TopicPlan("t", 1, len(replicas), placements=[replicas]), Random(0))
        self.configure(min_isr=min_isr, unclean=unclean)
        return self

    def configure(self, min_isr, unclean=False):
        overrides = {"min.insync.replicas": str(min_isr), "unclean.leader.election.enable": str(unclean).lower()}
        self.commit(topics.set_topic_overrides, self.topic, overrides)
        return str(self)

    def epoch(self, broker_id):
        return self.image.brokers[broker_id].epoch

    def register(self, broker_id, clean=False):
        member = Member(broker_id, "folder", {"PLAINTEXT": Endpoint("host", 9092)}, self.racks.get(broker_id))
        return self.commit(brokers.register_broker, member, self.epoch(broker_id) if clean else None)

    def start(self, *broker_ids, clean=False):
        """After a crash, unless `clean`."""
        for broker_id in broker_ids:
            self.register(broker_id, clean)
            self.unfence(broker_id)
        return self._line()

    def fence(self, *broker_ids):
        for broker_id in broker_ids:
            self.commit(brokers.fence_broker, broker_id, self.epoch(broker_id))
        return self._line()

    def unfence(self, broker_id):
        self.commit(brokers.unfence_broker, broker_id)
        return self._line()

    def proposal(self, *isr):
        joiners = {member: self.epoch(member) for member in isr if member not in self.state.isr}
        return IsrProposal(self.state.leader_epoch, self.state.partition_epoch, isr, joiners)

    def report(self, broker_id, report):
        self.commit(take_reports, broker_id, [((self.topic.topic_id, 0), report)])
        return str(self)

    def propose(self, *isr):
        return self.report(self.state.leader, self.proposal(*isr))

    def tell_position(self, broker_id, epoch, end):
        return self.report(broker_id, PositionReport(self.state.leader_epoch, epoch, end))

    def resign(self, broker_id):
        return self.report(broker_id, Resignation())

    def elect(self, unclean=False):
        return self._verdict(self.commit(moves.elect_leaders, self.topic, [0], unclean=unclean))

    def reassign(self, *target, **options):
        return self._verdict(self.commit(moves.reassign, self.topic, {0: target}, **options))

    def cancel(self):
        return self._verdict(self.commit(moves.reassign, self.topic, {0: None}))

    def _verdict(self, verdicts):
        return verdicts[0].code.name if verdicts[0] else str(self)

    def _line(self):
        return str(self) if "t" in self.image.topics else None
