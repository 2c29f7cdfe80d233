# C types for shard.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.replication.journal cimport Journal
from ottla.replication.partition cimport Partition

cdef object ONGOING
cdef tuple PREPARED


cdef class Shard:
    cdef object _clock, _tasks, _courier, _timeouts, _loading, _recording
    cdef dict _finishing, _unrecorded
    cdef readonly Partition partition
    cdef readonly Journal journal
    cdef readonly dict transactions

    cpdef apply_at_once(self, object transactional_id, object rule)
    cdef _apply_now(self, object transactional_id, object rule)
    cdef _prove_leadership(self)
    cdef _store(self, object transactional_id, object transaction)

    @cython.locals(deadlines_ms=dict)
    cdef _replay(self, object transactional_id, object transaction, object now_ms)

    cdef _finish(self, object transactional_id, object prepared, object now_ms)
