# C types for frames.py.

cimport cython
from libc.stdint cimport int64_t

cdef int64_t _SMALL_BYTES, _READ_BYTES, _KEPT_BYTES


@cython.final
cdef class FrameBuffer:
    cdef readonly object _view
    cdef bytearray _bytes
    cdef int64_t _max_frame_bytes, _start, _end
    cdef readonly int64_t wanted, received_bytes
    cdef object _ration
    cdef bint _was_filled

    cdef object _replace(self, int64_t size)

    @cython.locals(held=int64_t, useful=int64_t, size=int64_t, wished=int64_t)
    cpdef object space(self)

    cpdef object filled(self, int64_t count)

    @cython.locals(start=int64_t, size=int64_t, at=int64_t)
    cpdef object peek(self)

    cpdef object consume(self, object frame)
