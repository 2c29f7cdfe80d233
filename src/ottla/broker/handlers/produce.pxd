# C types for produce.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader
from ottla.replication.partition cimport Partition

cdef int64_t LOG_APPEND_TIME, TRANSACTIONAL


@cython.final
@cython.no_gc
cdef class _Deferred:
    cdef public Partition partition
    cdef public BatchHeader header
    cdef public object batch, result


@cython.locals(
    version=int, acks=int, has_refused=bint, results=list, deferred=list, unacknowledged=list,
    partition=Partition, header=BatchHeader, one=_Deferred,
)
cpdef handle(broker, call, request)

@cython.locals(one=_Deferred, first=BatchHeader, header=BatchHeader, partitions=list)
cdef bint _admit_at_once(admission, call, request, list deferred) except -1

cdef _producer_of(BatchHeader header)

cpdef bint continues_transaction(Partition partition, BatchHeader header) except -1

@cython.locals(one=_Deferred, header=BatchHeader, has_refused=bint)
cdef bint _append_admitted(broker, call, request, list valid, refusals, now_ms, list unacknowledged) except -1

@cython.locals(end_offset=int64_t)
cdef _append(int acks, Partition partition, batch, BatchHeader header, now_ms, result, list unacknowledged)

cdef _answer(broker, call, request, response, list unacknowledged)
