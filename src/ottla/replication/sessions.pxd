# C types for sessions.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.replication.partition cimport Partition

cdef class Session


@cython.final
cdef class Entry:
    cdef Session _session
    cdef dict _watchers
    cdef public object topic, wanted, leadership, sent
    cdef public Partition partition

    @cython.locals(partition=Partition)
    cpdef watch(self)

    cpdef unwatch(self)


@cython.final
cdef class Session:
    cdef readonly object replica_id, replica_epoch, contact
    cdef readonly bint is_follower, by_id
    cdef readonly dict entries, unsettled
    cdef public int64_t id, epoch
    cdef public object wake

    @cython.locals(entry=Entry)
    cpdef take(self, object request)

    @cython.locals(entry=Entry)
    cpdef close(self)


@cython.final
cdef class Sessions:
    cdef object _context
    cdef readonly object _open
    cdef readonly int64_t _entry_count

    @cython.locals(session=Session, by_id=bint)
    cpdef Session for_request(self, object request, int64_t version)

    @cython.locals(session=Session)
    cdef Session _continue(self, object request, bint by_id)

    @cython.locals(session=Session)
    cdef _close(self, object session_id)
