# C types for delivery.py.

cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Outcome:
    cdef readonly int64_t first, end, offset, append_time_ms
    cdef readonly object error
    cdef readonly set seen


@cython.final
cdef class Receipt:
    cdef readonly object partition, home
    cdef readonly int64_t count, settled
    cdef list outcomes, watchers

    @cython.locals(outcome=Outcome)
    cdef Outcome outcome_of(self, int64_t index)

    @cython.locals(delivery=Delivery, watchers=list, due=list, watcher=tuple)
    cpdef object settle(self, Outcome outcome)


# A caller may hold millions. The one cycle, through a receipt's watchers, ends with the outcome.
@cython.final
@cython.no_gc
cdef class Delivery:
    cdef Receipt _receipt
    cdef int64_t _index, _timestamp

    cdef object _look_at(self, Outcome outcome)

    @cython.locals(outcome=Outcome)
    cdef Outcome _wait(self, object timeout)


cdef bint _call(object callback, Delivery delivery) except -1
