# C types for draft.py.

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ottla.client.producer.delivery cimport Delivery, Receipt

cdef bint _IS_COMPILED
cdef int64_t _MAX_SPARE_BYTES


@cython.final
cdef class Draft:
    cdef readonly Receipt receipt
    cdef readonly double created_ms
    cdef readonly int64_t base_timestamp, max_timestamp, size_bytes
    cdef readonly bint is_open
    cdef bytearray _bytes

    @cython.locals(
        out=bytearray, receipt=Receipt, delivery=Delivery, at=int64_t, end=int64_t,
        index=int64_t, delta=int64_t, key_size=int64_t, value_size=int64_t, size=int64_t,
    )
    cpdef Delivery add(self, bytes key, bytes value, bytes headers, int64_t timestamp)


@cython.locals(rest=int64_t, width=int64_t)
cdef int64_t _width(int64_t value) noexcept

@cython.locals(magnitude=int64_t, byte=int)
cdef int64_t _put(bytearray out, int64_t at, int64_t value) except -1

@cython.locals(size=int64_t, target=cython.p_char, source=cython.p_char)
cdef int64_t _copy(bytearray out, int64_t at, bytes data) except -1

@cython.locals(at=int64_t)
cdef int64_t _append_varint(bytearray out, int64_t value) except -1

cdef int _append_text(bytearray out, object text) except -1
