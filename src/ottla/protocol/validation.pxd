# C types for validation.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader

cdef int64_t COMPRESSION_BITS, CONTROL, HEADER_BYTES, LENGTH_OVERHEAD, LOG_APPEND_TIME, MAGIC, NO_TIMESTAMP
cdef int64_t TRANSACTIONAL, _MAX_INT64


@cython.final
cdef class BatchRules:
    cdef readonly int64_t max_batch_bytes, max_inflated_bytes, max_inflated_record_bytes, max_age_ms, max_lead_ms
    cdef readonly bint requires_keys, uses_append_time
    cdef readonly object compression, compression_level


@cython.locals(
    header=BatchHeader, codec=int64_t, start=int64_t, attributes=int64_t, keyless=bint, recompress=bint,
    lowest=int64_t, highest=int64_t, largest_bytes=int64_t, min_timestamp=int64_t, max_timestamp=int64_t,
)
cpdef tuple validate(object batch, BatchRules rules, int64_t now_ms, int64_t max_work_bytes=*)

cdef int64_t _capped_sum(int64_t first, int64_t second) noexcept

@cython.locals(header=BatchHeader, size=int64_t)
cdef BatchHeader _checked_header(object batch, BatchRules rules)
