# C types for log.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader
from ottla.storage.producers cimport Producers
from ottla.storage.segment cimport Segment
from ottla.storage.transactions cimport UncommittedMarkers

cdef int64_t CONTROL, _MAX_RELATIVE_OFFSET


cdef class Log:
    cdef object _config, _timestamp_scan
    cdef int64_t _index_bytes, _segment_ms, _max_jitter_ms, _flush_messages
    cdef double _roll_jitter
    cdef bint _has_gaps_file
    cdef public object files, folder, epochs, named_segment, lock, cleaning
    cdef public list segments
    cdef public Producers producers
    cdef public UncommittedMarkers uncommitted_markers
    cdef public int64_t start_offset, high_watermark, end_offset, flushed_offset, flush_due_offset
    cdef public int64_t checkpointed_start_offset, checkpointed_high_watermark, truncations
    cdef public bint is_closed
    cdef readonly int64_t segment_bytes
    cdef readonly bint flushes_by_count, flushes_by_time

    @cython.locals(segment=Segment, rolls=bint)
    cpdef bint append(self, object batch, BatchHeader header, int64_t now_ms) except -1

    @cython.locals(end_offset=int64_t)
    cpdef note(self, object batch, BatchHeader header, int64_t now_ms)

    cdef _note_marker(self, object batch, BatchHeader header, int64_t now_ms)

    @cython.locals(age_ms=int64_t)
    cdef bint _is_too_old(self, Segment segment, BatchHeader header, int64_t now_ms) except -1

    @cython.locals(segment=Segment, start=int64_t, end=int64_t, size=int64_t, first_bytes=int64_t)
    cpdef read(self, int64_t offset, int64_t limit_offset, int64_t max_bytes, bint at_least_one)
