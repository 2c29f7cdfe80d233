# C types for batch.py.

cimport cython
from libc.stdint cimport int64_t

cdef object _HEADER, _WHOLE_HEADER, _PLACE, _CRC
cdef Py_ssize_t _CRC_POSITION, _CRC_START
cdef int64_t _CRC_MASK
cdef bint _COMPILED


@cython.final
@cython.no_gc
cdef class BatchHeader:
    cdef public int64_t base_offset, length, leader_epoch, magic, crc, attributes, last_offset_delta
    cdef public int64_t base_timestamp, max_timestamp, producer_id, producer_epoch, base_sequence, record_count

    cpdef bytes pack(self)

    cdef _read(self, const unsigned char *data)

    @cython.locals(at=int64_t)
    cdef _write(self, bytearray out)


@cython.locals(index=int, value=int64_t)
cdef int64_t _get(const unsigned char *data, int at, int size) noexcept

@cython.locals(index=int, target=cython.p_uchar)
cdef int64_t _set(bytearray out, int64_t at, int64_t value, int size) except -1

cdef int64_t _signed(int64_t crc) noexcept

@cython.locals(whole=bytes, header=BatchHeader)
cpdef BatchHeader read_header(object data, object position=*)

cpdef bint has_valid_crc(object batch, BatchHeader header) except -1
cpdef place(object batch, BatchHeader header, object base_offset, object leader_epoch)
cpdef seal(object batch, BatchHeader header)

@cython.locals(out=bytearray, memory=cython.p_char)
cpdef build_single(BatchHeader header, object key, object value, int64_t timestamp_ms)
