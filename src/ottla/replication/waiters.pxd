# C types for waiters.py.

cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class OffsetWaiters:
    cdef object _clock, _timer
    cdef int64_t _arrivals
    cdef double _timer_due_ms
    cdef readonly list waiting

    @cython.locals(deadline_ms=double)
    cpdef add(self, object offset, double timeout_ms, object outcome)

    cpdef reach(self, object offset, object code=*)
