# C types for transactions.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader

cdef int64_t CONTROL, TRANSACTIONAL


@cython.final
cdef class OpenTransactions:
    cdef readonly dict first_offsets

    cpdef first_offset(self)
    cpdef note(self, BatchHeader header, object marker=*)


@cython.final
cdef class UncommittedMarkers:
    cdef readonly object entries

    cpdef add(self, object offset, object first_open_offset)
    cpdef drop_before(self, object high_watermark)
