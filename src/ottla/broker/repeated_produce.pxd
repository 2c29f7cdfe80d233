# C types for repeated_produce.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader
from ottla.replication.partition cimport Partition
from ottla.storage.log cimport Log

cdef int64_t CODEC_POSITION, HEADER_BYTES, LOG_APPEND_TIME, TRANSACTIONAL, _HEAD_START


cdef class RepeatedProduce:
    cdef object _broker, _now_ms
    cdef readonly dict _shapes
    cdef int64_t _head_end

    @cython.locals(
        start=int64_t, end=int64_t, size=int64_t, end_offset=int64_t, appended_ms=int64_t,
        partition=Partition, header=BatchHeader, log=Log,
    )
    cpdef serve(self, object frame, object version, object correlation_id)


@cython.locals(size=int64_t, byte=int64_t, shift=int)
cdef tuple _compact_size(object frame, int64_t position)
