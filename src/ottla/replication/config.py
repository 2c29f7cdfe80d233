"""Everything that a topic's settings mean for one of its replicas."""

import msgspec

from ottla.protocol.validation import BatchRules
from ottla.storage.config import LogConfig


class PartitionConfig(msgspec.Struct, frozen=True):
    log: LogConfig = LogConfig()
    batches: BatchRules = BatchRules()
    min_insync_replicas: int = 1
