# C types for fetching.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.host.agenda cimport Agenda
from ottla.replication.partition cimport Partition
from ottla.replication.sessions cimport Entry, Session
from ottla.storage.log cimport Log

cdef int64_t NO_SESSION, _SENDFILE_BYTES, _MAX_FILES_PER_REPLY, _MAX_COLD_ROUNDS


cdef class Fetch:
    cdef readonly object _context, _request
    cdef readonly Session _session
    cdef public bint _is_due
    cdef object _replicas, _caller, _answer, _timer
    cdef Agenda _agenda
    cdef list _cold
    cdef int64_t _min_bytes, _max_bytes, _cold_rounds, _throttled_bytes
    cdef bint _is_first_look, _is_scheduled, _has_refused

    cpdef _stop_waiting(self)
    cdef _leave(self)

    @cython.locals(entry=Entry)
    cdef _keep_waiting(self)

    @cython.locals(session=Session, entry=Entry, partition=Partition, log=Log)
    cdef _hand_over(self)

    @cython.locals(
        session=Session, entry=Entry, partition=Partition, results=list, found=list, found_bytes=int64_t, has_news=bint
    )
    cdef _look(self)

    cdef _fill(self, Partition partition, object region, object result, bint sends_file)

    @cython.locals(session=Session, log=Log, offset=int64_t, max_bytes=int64_t)
    cpdef _find(self, Partition partition, Entry entry, object result, int64_t taken_bytes)

    @cython.locals(session=Session, entry=Entry, topics=list)
    cdef _respond(self, list results)


@cython.locals(log=Log)
cdef bint _is_settled(Partition partition, Entry entry, Session session) except -1
