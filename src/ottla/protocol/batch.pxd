# C types for batch.py.

cimport cython
from libc.stdint cimport int64_t

cdef object _HEADER, _PLACE, _CRC, _CRC_POSITION, _CRC_START, _BLANK_HEADER


@cython.final
@cython.no_gc
cdef class BatchHeader:
    cdef public int64_t base_offset, length, leader_epoch, magic, crc, attributes, last_offset_delta
    cdef public int64_t base_timestamp, max_timestamp, producer_id, producer_epoch, base_sequence, record_count

    cpdef bytes pack(self)


cpdef bint has_valid_crc(object batch, BatchHeader header) except -1
cpdef place(object batch, BatchHeader header, object base_offset, object leader_epoch)
cpdef seal(object batch, BatchHeader header)
cpdef build_single(BatchHeader header, object key, object value, int64_t timestamp_ms)
