# C types for partition.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader
from ottla.replication.tally cimport Traffic
from ottla.replication.waiters cimport OffsetWaiters
from ottla.storage.log cimport Log

cdef int64_t TRANSACTIONAL, _HANDED_OVER_BYTES


cdef class Partition:
    cdef object __weakref__
    cdef object _context, _truncation, _flusher
    cdef OffsetWaiters _awaiting_commit, _awaiting_flush, _awaiting_deletion
    cdef double _next_complaint_ms
    cdef public object topic, key, index, config, state, leadership
    cdef public dict commit_watchers, append_watchers
    cdef public Log log
    cdef readonly Traffic traffic
    cdef public int64_t leader_epoch
    cdef public bint is_offline

    cpdef check_role(self, int64_t client_epoch=*)
    cpdef check_leader(self, int64_t client_epoch=*)

    @cython.locals(log=Log, rolled=bint)
    cpdef int64_t append(self, object batch, BatchHeader header, int64_t now_ms, int64_t acks=*) except -1

    @cython.locals(header=BatchHeader)
    cpdef int64_t append_single(self, object key, object value, object now_ms, int64_t leader_epoch) except -1

    @cython.locals(header=BatchHeader)
    cpdef int64_t append_marker(self, object marker) except -1

    @cython.locals(log=Log, offset=int64_t)
    cpdef _advance(self)

    cpdef bint is_acknowledged(self, int64_t end_offset, int64_t acks) except -1

    @cython.locals(log=Log, header=BatchHeader, rolled=bint)
    cpdef copy(self, object records, int64_t high_watermark, int64_t start_offset)


@cython.locals(header=BatchHeader, batches=list)
cdef list _sound_batches(object data, int64_t offset)

cdef _wake(dict watchers)
