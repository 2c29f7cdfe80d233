# C types for journal.py.

from libc.stdint cimport int64_t


cdef class Journal:
    cdef object _partition, _commit_timeout_ms
    cdef public object leader_epoch, end_offset, status

    cpdef check_ready(self)
    cdef _check_current(self)
    cpdef append_one(self, object key, object value, object timestamp_ms)
    cpdef check_size(self, int64_t size_bytes)
