# C types for index.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader


@cython.final
cdef class SegmentIndex:
    cdef object _files, _offsets, _times, _aborts
    cdef int64_t _base_offset, _unindexed_bytes, _indexed_timestamp
    cdef public int64_t max_timestamp, max_timestamp_offset, size_bytes

    cpdef bint note(self, BatchHeader header, int64_t position, int64_t size, int64_t interval_bytes) except -1
    cpdef note_timestamp(self, BatchHeader header)
