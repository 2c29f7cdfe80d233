"""How a transactional id moves from state to state.

Each rule takes what is stored, if anything, and returns what is to be stored: the same object if nothing changes.
Those that every transaction passes give a state's fields by position, which takes a third of the time of `replace`.
A rule that cannot decide until the markers of a prepared transaction are written raises StillFinishing.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import NOBODY, Identity, identify
from ottla.transactions.state import (
    AT_REST,
    COMMITTED,
    EMPTY,
    EPOCH_PER_TRANSACTION,
    ONGOING,
    PREPARED,
    Status,
    TopicPartition,
    Transaction,
)

# The last that a producer is given. The one after it is for the markers that fence this one.
LAST_EPOCH = 2**15 - 2

# By whether the transaction commits.
_PREPARE = {True: Status.PREPARE_COMMIT, False: Status.PREPARE_ABORT}
_COMPLETE = {True: Status.COMPLETE_COMMIT, False: Status.COMPLETE_ABORT}

NewProducerId = Callable[[], int]


class StillFinishing(Refusal):
    def __init__(self) -> None:
        super().__init__(ErrorCode.CONCURRENT_TRANSACTIONS, "The previous transaction is still being finished.")


def init_producer(
    stored: Transaction | None, claimed: Identity, timeout_ms: int, now_ms: int, new_producer_id: NewProducerId
) -> Transaction:
    """A new instance claims to be NOBODY, and fences all before it. A running one asks for a new epoch (KIP-360).

    An open transaction is aborted instead, and the producer has to ask again.
    """
    if stored is None:
        return Transaction(Identity(new_producer_id(), 0), timeout_ms, now_ms)
    if claimed not in (NOBODY, stored.producer, stored.previous, stored.successor):
        raise _fenced(stored, claimed)
    if stored.status in PREPARED:
        raise StillFinishing
    if claimed not in (NOBODY, stored.producer):
        return stored
    if stored.status is ONGOING:
        return _fence(stored, claimed, now_ms)
    producer_id, epoch = stored.producer
    producer = Identity(producer_id, epoch + 1) if epoch < LAST_EPOCH else Identity(new_producer_id(), 0)
    return Transaction(producer, timeout_ms, now_ms, previous=claimed)


def add_partitions(
    stored: Transaction | None, producer: Identity, partitions: Iterable[TopicPartition], version: int, now_ms: int
) -> Transaction:
    stored = ready_for(stored, producer)
    added = tuple(sorted({*stored.partitions, *partitions}))
    if stored.status is ONGOING and added == stored.partitions:
        return stored
    started_ms = stored.started_ms if stored.status is ONGOING else now_ms
    return Transaction(producer, stored.timeout_ms, now_ms, ONGOING, added, started_ms, version, stored.previous)


def ready_for(stored: Transaction | None, producer: Identity) -> Transaction:
    """Refuses unless this producer has the id, and its last transaction is not in the middle of ending."""
    if stored is not None:
        is_finishing = stored.status in PREPARED  # Only then can the successor be another.
        if producer == (stored.successor if is_finishing else stored.producer) and producer.epoch <= LAST_EPOCH:
            if is_finishing:
                raise StillFinishing
            return stored
        if producer.producer_id in (stored.producer.producer_id, stored.successor.producer_id):
            raise _fenced(stored, producer)
    message = f"Producer {producer.producer_id} does not have this transactional id, which may have expired."
    raise Refusal(ErrorCode.INVALID_PRODUCER_ID_MAPPING, message)


def end(stored: Transaction | None, producer: Identity, commits: bool, now_ms: int) -> Transaction:
    """The older flow, in which the epoch stays."""
    stored = ready_for(stored, producer)
    if stored.status is ONGOING:
        return replace(stored, status=_PREPARE[commits], version=0, updated_ms=now_ms)
    return _repeated(stored, commits)


def end_with_new_epoch(
    stored: Transaction | None, producer: Identity, commits: bool, now_ms: int, new_producer_id: NewProducerId
) -> Transaction:
    """KIP-890: the markers carry the next epoch, so nothing of this transaction can be taken for part of the next."""
    if stored is not None and producer == stored.previous and stored.status not in (EMPTY, ONGOING):
        return _repeated(stored, commits)
    stored = ready_for(stored, producer)
    is_open = stored.status is ONGOING
    if commits and not is_open:  # An abort is allowed: the producer cannot know whether its writes began anything.
        raise Refusal(ErrorCode.INVALID_TXN_STATE, "There is no transaction to commit.")
    producer_id, epoch = producer
    return Transaction(
        identify(producer_id, epoch + 1),
        stored.timeout_ms,
        now_ms,
        _PREPARE[commits],
        stored.partitions,
        stored.started_ms if is_open else now_ms,
        EPOCH_PER_TRANSACTION,
        previous=producer,
        next_producer_id=new_producer_id() if epoch == LAST_EPOCH else -1,
    )


def time_out(stored: Transaction, now_ms: int) -> Transaction:
    """Under KIP-890 the producer may abort too, and go on. In the older flow it is fenced."""
    return _fence(stored, stored.producer if stored.version >= EPOCH_PER_TRANSACTION else NOBODY, now_ms)


def complete(stored: Transaction, now_ms: int) -> Transaction:
    """Once every partition has its marker."""
    status = _COMPLETE[stored.status in COMMITTED]
    return Transaction(
        stored.successor, stored.timeout_ms, now_ms, status, (), stored.started_ms, stored.version, stored.previous
    )


def has_expired(stored: Transaction, now_ms: int, expiration_ms: int) -> bool:
    return stored.status in AT_REST and now_ms - stored.updated_ms >= expiration_ms


def _fence(stored: Transaction, survivor: Identity, now_ms: int) -> Transaction:
    """Aborts under the next epoch, which only `survivor` may learn."""
    producer_id, epoch = stored.producer
    return replace(
        stored,
        status=Status.PREPARE_ABORT,
        producer=Identity(producer_id, epoch + 1),
        previous=survivor if epoch < LAST_EPOCH else NOBODY,
        updated_ms=now_ms,
    )


def _fenced(stored: Transaction, producer: Identity) -> Refusal:
    message = f"The transactional id is at epoch {stored.producer.epoch}, and this producer at {producer.epoch}."
    return Refusal(ErrorCode.PRODUCER_FENCED, message)


def _repeated(stored: Transaction, commits: bool) -> Transaction:
    if stored.status is EMPTY or commits != (stored.status in COMMITTED):
        raise Refusal(ErrorCode.INVALID_TXN_STATE, f"The transaction's state is {stored.status.title}.")
    return stored
