# C types for segment.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader
from ottla.storage.index cimport SegmentIndex


@cython.final
cdef class Segment:
    cdef object _files, _stem, _suffix, _located
    cdef dict _bookmarks
    cdef bint _index_is_trusted
    cdef public object path, open_transactions
    cdef public SegmentIndex index
    cdef public int64_t base_offset, end_offset, size_bytes, index_interval_bytes
    cdef public int64_t first_timestamp, first_write_ms, last_write_ms
    cdef public bint has_gaps, is_checkpointed, is_deleted

    cpdef append(self, object batch, BatchHeader header, int64_t now_ms)

    @cython.locals(position=int64_t)
    cpdef note(self, BatchHeader header, int64_t size, int64_t now_ms)

    cpdef file(self)
    cpdef bookmark(self, object offset, object position)

    @cython.locals(header=BatchHeader, position=object)
    cpdef int64_t locate(self, int64_t offset) except -1

    cpdef bint is_in_order(self, BatchHeader header, object next_offset) except -1
