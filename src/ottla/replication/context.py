"""What all the replicas of one broker share."""

import asyncio
import math

from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.metadata.image import ClusterImage
from ottla.metadata.reports import Report
from ottla.protocol.batch import BatchHeader
from ottla.protocol.markers import Marker
from ottla.replication.config import ReplicationConfig
from ottla.replication.leadership import Leadership
from ottla.replication.tally import Tally
from ottla.replication.throttle import Throttle
from ottla.storage.folders import PartitionKey


class Context:
    def __init__(self, host: Host, tasks: Tasks, broker_id: int, config: ReplicationConfig) -> None:
        self.host = host
        self.clock = host.clock
        self.tasks = tasks
        self.config = config
        self.broker_id = broker_id
        self.broker_epoch = -1
        self.image = ClusterImage()
        # Until then, no controller can have fenced this broker without its knowing.
        self.session_deadline_ms = -math.inf
        self.tally = Tally()
        self.leader_throttle = Throttle(host.clock)
        self.follower_throttle = Throttle(host.clock)
        # The last small batch that a fetch was waiting for, between its base and end offsets.
        self.latest_write: tuple[Leadership, int, int, bytes] | None = None
        # The last marker that was built, which its transaction's other partitions take too.
        self.latest_marker: tuple[Marker, memoryview, BatchHeader] | None = None
        self.reports: dict[PartitionKey, Report] = {}  # To be committed: the latest for each partition.
        self.has_reports = asyncio.Event()

    def report(self, key: PartitionKey, report: Report) -> None:
        self.reports[key] = report
        self.has_reports.set()
