# C types for loading.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader
from ottla.protocol.records cimport Cursor

ctypedef const unsigned char* Pointer

cdef int64_t COMPRESSION_BITS, CONTROL, HEADER_BYTES, TRANSACTIONAL, _INDEX_BYTES, _USUAL_BYTES
cdef object _unpack_usual


@cython.final
cdef class _Loader:
    cdef object _state, _now
    cdef dict _places, _topic_ids
    cdef readonly dict latest

    @cython.locals(header=BatchHeader)
    cpdef take(self, list batches)

    @cython.locals(
        body=bytes, value=bytes, cursor=Cursor, data=Pointer, place=tuple, producer_id=int64_t, key_start=int64_t,
        key_end=int64_t, at=int64_t, index=int64_t, _=int64_t,
    )
    cdef _take_records(self, BatchHeader header, object batch)

    @cython.locals(topics=dict, offsets=dict)
    cdef bint _take_usual(self, tuple place, object index, bytes value, int64_t producer_id) except -1

    cdef _take_any(self, bytes key, bytes value, int64_t producer_id)
