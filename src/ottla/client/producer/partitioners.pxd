# C types for partitioners.py.

cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef uint64_t _MASK, _MULTIPLIER, _SEED

@cython.locals(size=int64_t, position=int64_t, taken=int64_t, index=int64_t, state=uint64_t, word=uint64_t, byte=uint64_t)
cpdef object by_murmur2(object topic, bytes key, uint64_t partition_count)
