"""The rules that make a transaction count wholly or not at all, each taken out in turn."""

import functools

from msgspec.structs import replace

from ottla.groups.pending import PendingOffsets
from ottla.groups.state import ShardState
from ottla.protocol.markers import NOBODY
from ottla.storage.log import Log
from ottla.transactions import rules
from ottla.transactions.admission import Admission
from ottla.transactions.courier import Courier
from ottla.transactions.shard import Shard
from ottla.transactions.state import PREPARED, Status
from tests.simulation.breaks import replacing

_break = functools.partial(replacing, faults=("reset",), workloads=("Transactions",))
_FAILOVERS = ("kill", "elect", "isolate")


def _init_without_fencing(stored, claimed, *arguments, init_producer=rules.init_producer):
    """Whoever asks for the next epoch is taken for the current instance, so one that was replaced comes back."""
    return init_producer(stored, stored.producer if stored and claimed != NOBODY else claimed, *arguments)


producer_fencing = _break(rules, "init_producer", _init_without_fencing, ("zombie",))


async def _decode_as_complete(shard, entries, decode=Shard._decode):
    """A new coordinator takes it that the last one has sent the markers."""
    loaded = await decode(shard, entries)
    return {
        name: rules.complete(each, each.updated_ms) if each.status in PREPARED else each
        for name, each in loaded.items()
    }


marker_recovery = _break(
    Shard,
    "_decode",
    _decode_as_complete,
    ("stuck", "torn", "lost", "aborted but kept", "offset without output", "output without offset"),
    faults=_FAILOVERS,
)


async def _admit_all(admission, name, producer, partitions, *, adds, admit=Admission.admit):
    """In the older flow, a leader does not ask whether the partition is in the transaction."""
    return await admit(admission, name, producer, partitions, adds=True) if adds else {}


leader_verification = _break(Admission, "admit", _admit_all, ("stuck", "aborted but kept"))

aborted_index = _break(Log, "aborted_in", lambda *_: [], ("aborted read",))

no_transaction_timeout = _break(Shard, "_time_out", lambda *_: None, ("stuck",))

_ALL_STABLE = property(lambda log: log.high_watermark)
reads_past_open_transactions = _break(Log, "last_stable_offset", _ALL_STABLE, ("aborted read",))
stable_past_open_transactions = _break(Log, "last_stable_offset", _ALL_STABLE, ("unstable read",), checks=("Stable",))


async def _abort_the_last(courier, prepared, epoch, deliver=Courier.deliver):
    await deliver(courier, replace(prepared, partitions=prepared.partitions[:-1]), epoch)
    last = replace(prepared, partitions=prepared.partitions[-1:], status=Status.PREPARE_ABORT)
    await deliver(courier, last, epoch)


mixed_markers = _break(Courier, "deliver", _abort_the_last, ("torn",))

aborted_offsets_count = _break(
    PendingOffsets,
    "end",
    lambda pending, producer_id, _, end=PendingOffsets.end: end(pending, producer_id, True),
    ("offset without output",),
)

committed_offsets_do_not_count = _break(
    ShardState,
    "replay_marker",
    lambda state, marker: state.pending.end(marker.producer_id, False),
    ("output without offset",),
)
