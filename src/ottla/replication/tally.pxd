# C types for tally.py.

cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Traffic:
    cdef public int64_t records_in, batches_in, bytes_in, bytes_out, replication_bytes_in, replication_bytes_out
