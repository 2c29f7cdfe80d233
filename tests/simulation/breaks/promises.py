"""Bugs that the workloads must notice by themselves, with no check looking inside the brokers."""

import functools

from ottla.client.producer import batches
from ottla.client.producer.transactions import Transactions
from ottla.protocol.errors import ErrorCode
from ottla.replication.journal import Journal
from ottla.replication.leadership import Leadership
from ottla.replication.partition import Partition
from ottla.storage.log import Log
from ottla.storage.producers import Producers
from tests.simulation.breaks import replacing

_break = functools.partial(replacing, workloads=("Records",))

early_acknowledgement = _break(Partition, "is_acknowledged", lambda *_: True, ("lost",), ("isolate",))

no_idempotence = _break(
    Producers, "find_duplicate", lambda *_: None, ("duplicated", "reordered"), ("partition", "reset")
)


def _read_to_the_end(log, offset, limit_offset, *arguments, read=Log.read, **options):
    return read(log, offset, log.end_offset, *arguments, **options)


dirty_reads = _break(Log, "read", _read_to_the_end, ("withdrawn",), ("usurp",))

# The producer takes every error, even a broken connection, to mean that nothing was written.
false_refusal = _break(batches, "_NOTHING_WRITTEN", {None, *ErrorCode}, ("refused but stored",), ("partition", "pause"))

# The producer commits a transaction though one of its records has failed.
partial_commit = _break(
    Transactions,
    "fail",
    lambda *_: None,
    ("torn", "lost", "offset without output"),
    ("partition", "pause", "kill"),
    workloads=("ProducerTransactions",),
)

early_offset_commit = _break(
    Journal, "is_committed", True, ("commit lost",), ("usurp", "elect"), workloads=("Offsets", "Records")
)

no_way_back_into_the_isr = _break(Leadership, "propose_joiners", lambda *_: None, ("no recovery",), ("kill",))
