# C types for records.py.

cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef int64_t _SHORT_FIELDS_BYTES, _LONG


@cython.final
@cython.no_gc
cdef class Cursor:
    cdef const unsigned char[::1] body
    cdef int64_t position, size, end
    cdef int64_t record_size, timestamp_delta, offset_delta
    cdef int64_t key_start, key_size, value_start, value_size, headers_start

    @cython.locals(position=int64_t, raw=int64_t)
    cdef inline int64_t varint(self, int bits) except? -2

    @cython.locals(raw=uint64_t, byte=uint64_t, half=int64_t, shift=int)
    cdef int64_t long_varint(self, int bits) except? -2

    @cython.locals(size=int64_t)
    cdef inline int64_t skip_bytes(self) except -2

    @cython.locals(size=int64_t, headers_left=int64_t)
    cdef int advance(self) except -1

    cdef object copy(self, int64_t start, int64_t size)

    @cython.locals(size=int64_t)
    cdef list headers(self)


ctypedef const unsigned char[::1] bytes_view

@cython.locals(
    data=bytes_view, cursor=Cursor, keyless=bint, is_usual=bint, size=int64_t, position=int64_t, index=int64_t,
    at=int64_t, end=int64_t, word=int64_t, record_size=int64_t, timestamp_delta=int64_t, key_size=int64_t,
    lowest=int64_t, highest=int64_t, largest=int64_t,
)
cpdef tuple survey_records(object body, int64_t count, int64_t start=*)

cdef int64_t _short_varint(int64_t first, int64_t second) noexcept

@cython.locals(cursor=Cursor, index=int64_t, found=list)
cpdef list find_keyless(object body, int64_t count, int64_t limit)

# The deltas stay Python integers, as a range of times can be wider than 64 bits.
@cython.locals(cursor=Cursor, index=int64_t, found=list, delta=object)
cpdef list find_untimely(
    object body, int64_t count, int64_t limit, object min_delta, object max_delta, object exempt_delta
)

@cython.locals(cursor=Cursor)
cpdef list parse_records(object body, int64_t count)

@cython.locals(cursor=Cursor)
cpdef object find_record(object body, int64_t count, int64_t min_offset_delta, int64_t min_timestamp_delta)

@cython.locals(raw=uint64_t)
cdef uint64_t _zigzag(int64_t value) noexcept

@cython.locals(raw=uint64_t)
cdef int _put_varint(bytearray out, int64_t value) except -1

cdef int _put_bytes(bytearray out, object value) except -1

@cython.locals(body=bytearray, record=bytearray)
cpdef bytearray build_records(object records)

@cython.locals(value_size=int64_t, size=int64_t, at=int64_t, out=bytearray)
cpdef bytearray build_record(bytes key, bytes value, int64_t room_bytes)

@cython.locals(raw=uint64_t, size=int64_t)
cdef int64_t _varint_size(int64_t value) noexcept

@cython.locals(raw=uint64_t)
cdef int64_t _set_varint(bytearray out, int64_t at, int64_t value) except -1

@cython.locals(size=int64_t, index=int64_t, source=cython.p_char, target=cython.p_char)
cdef int64_t _set_bytes(bytearray out, int64_t at, bytes data) except -1
