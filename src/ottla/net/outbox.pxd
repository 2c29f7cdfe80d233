# C types for outbox.py.

cimport cython
from libc.stdint cimport int64_t

cdef int64_t _FLUSH_BYTES, _PIECE_BYTES, _WRITE_BYTES, _SLICE_BYTES


@cython.final
cdef class Outbox:
    cdef object _transport, _network
    cdef readonly object _queue
    cdef list _gathered
    cdef readonly int64_t _gathered_bytes, sent_bytes
    cdef int64_t _last_bytes
    cdef bint _has_sent_files
    cdef public bint is_full

    cpdef object add(self, list parts)

    cpdef object flush(self)

    cdef object _write(self, object data)

    cdef bytes _take_gathered(self)
