# C types for producers.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader
from ottla.storage.transactions cimport OpenTransactions

cdef int64_t NO_OFFSET, TRANSACTIONAL, _SEQUENCE_MASK


@cython.final
@cython.no_gc
cdef class Producer:
    cdef public list batches
    cdef public int64_t epoch, coordinator_epoch, transaction_start_offset, last_timestamp, last_write_ms


cdef class Producers:
    cdef dict _by_id
    cdef readonly OpenTransactions open_transactions
    cdef public int64_t last_offset, max_count

    cpdef Producer get(self, object producer_id)

    @cython.locals(producer=Producer)
    cpdef bint is_in_transaction(self, object producer_id, int64_t epoch) except -1

    @cython.locals(producer=Producer, sequence=int64_t, expected=int64_t, last_sequence=int64_t, last_delta=int64_t)
    cpdef find_duplicate(self, BatchHeader header, int64_t log_end_offset)

    @cython.locals(producer=Producer, offset=int64_t)
    cpdef note(self, BatchHeader header, int64_t now_ms)

    @cython.locals(known=Producer, producer=Producer, epoch=int64_t)
    cpdef note_marker(self, BatchHeader header, object marker, int64_t now_ms)

    @cython.locals(producer=Producer)
    cdef Producer _touch(self, object producer_id, int64_t epoch, int64_t timestamp, int64_t now_ms)
