# C types for marking.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.replication.partition cimport Partition
from ottla.storage.producers cimport Producer

cdef int64_t ACKS_ALL, EPOCH_PER_TRANSACTION


@cython.final
cdef class Marking:
    cdef object _replicas, _tickets, _append

    @cython.locals(partition=Partition, left=list)
    cpdef tuple write_at_once(self, object marker, int64_t version, tuple partitions)

    @cython.locals(has_own_epoch=bint)
    cdef int64_t _mark(self, Partition partition, object marker, int64_t version) except -1


@cython.locals(epoch=int64_t, is_next_open=bint)
cpdef check_marker(Producer producer, object marker, bint has_own_epoch)
