# C types for keyhash.py.

cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef bint COMPILED
cdef uint64_t _MASK


@cython.final
cdef class KeyHash:
    cdef object _blake
    cdef uint64_t _seed0, _seed1, _seed2, _seed3, _v0, _v1, _v2, _v3
    cdef readonly uint64_t low, high

    cpdef int take(self, const unsigned char[::1] data, int64_t start, int64_t size) except -1

    @cython.locals(word=uint64_t, byte=uint64_t, index=int64_t)
    cpdef int siphash(self, const unsigned char[::1] data, int64_t start, int64_t size) except -1

    cdef void _absorb(self, uint64_t word) noexcept

    @cython.locals(v0=uint64_t, v1=uint64_t, v2=uint64_t, v3=uint64_t, _=int)
    cdef uint64_t _mix(self, int rounds) noexcept


cdef uint64_t _rotate(uint64_t word, int bits) noexcept
